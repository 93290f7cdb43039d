// A matrix with headings, for a terminal or a picture.
#pragma once

#include <string>
#include <vector>

#include "display/picture.hpp"

namespace convoke::tool {

struct Grid {
  struct Cell {
    void draw(Picture& picture, Rectangle place, bool has_words) const;

    std::string words;
    std::string fill = "white";
    bool alarming = false;
    std::string tip;
  };

  struct Row {
    std::string heading;
    std::vector<Cell> cells;
  };

  std::string to_text() const;

  // Draws it below what the picture holds already. A large grid gets colours and no text.
  void draw(Picture& picture) const;

  std::string title;
  std::vector<std::string> columns;
  std::vector<Row> rows;
};

}  // namespace convoke::tool
