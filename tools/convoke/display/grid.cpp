#include "display/grid.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::tool {
namespace {

constexpr size_t kMostRowsWithWords = 40;
constexpr double kSmallCell = 8;
constexpr size_t kSmallCellsToAHeading = 8;
constexpr double kPadding = 10;

std::string longest_heading(const Grid& grid) {
  std::string longest;
  for (const Grid::Row& row : grid.rows) {
    if (row.heading.size() > longest.size()) longest = row.heading;
  }
  return longest;
}

std::string longest_in_column(const Grid& grid, size_t column) {
  std::string longest = grid.columns[column];
  for (const Grid::Row& row : grid.rows) {
    if (row.cells[column].words.size() > longest.size()) longest = row.cells[column].words;
  }
  return longest;
}

}  // namespace

std::string Grid::to_text() const {
  const size_t heading_width = longest_heading(*this).size();
  std::vector<size_t> widths;
  std::string result = text("{}\n{:{}}", title, "", heading_width);
  for (size_t column = 0; column < columns.size(); ++column) {
    widths.push_back(longest_in_column(*this, column).size() + 2);
    result += text("{:>{}}", columns[column], widths[column]);
  }
  for (const Row& row : rows) {
    result += text("\n{:{}}", row.heading, heading_width);
    for (size_t column = 0; column < columns.size(); ++column) {
      result += text("{:>{}}", row.cells[column].words, widths[column]);
    }
  }
  return result + '\n';
}

void Grid::Cell::draw(Picture& picture, Rectangle place, bool has_words) const {
  picture.box(place, alarming ? "#c81e1e" : fill, "white", tip);
  if (!has_words) return;
  Picture::Style style{.bold = alarming, .centered = true};
  if (alarming) style.color = "white";
  picture.write(place.x + place.width / 2, place.y + (place.height - Picture::kLineHeight) / 2,
                words, style);
}

void Grid::draw(Picture& picture) const {
  const bool has_words = rows.size() <= kMostRowsWithWords;
  const size_t heading_step = has_words ? 1 : kSmallCellsToAHeading;
  const double height = has_words ? Picture::kLineHeight + kPadding : kSmallCell;
  const double inset = (height - Picture::kLineHeight) / 2;
  const double top = picture.bottom() + Picture::kLineHeight;
  const auto y_of = [&](size_t row) {
    return top + 2 * Picture::kLineHeight + kPadding + row * height;
  };

  picture.write(0, top, title, {.bold = true});
  for (size_t row = 0; row < rows.size(); row += heading_step) {
    picture.write(0, y_of(row) + inset, rows[row].heading, {});
  }
  double x = Picture::width_of(longest_heading(*this)) + kPadding;
  for (size_t column = 0; column < columns.size(); ++column) {
    const double width =
        has_words ? std::max(Picture::width_of(longest_in_column(*this, column)), 36.0) + kPadding
                  : kSmallCell;
    const double middle = x + width / 2;
    if (column % heading_step == 0) {
      picture.write(middle, y_of(0) - Picture::kLineHeight - 2, columns[column],
                    {.centered = true});
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      rows[row].cells[column].draw(picture, {x, y_of(row), width, height}, has_words);
    }
    x += width;
  }
}

}  // namespace convoke::tool
