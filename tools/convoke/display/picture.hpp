// Boxes and lines of text, saved as SVG.
#pragma once

#include <string>

namespace convoke::tool {

struct Rectangle {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

// It grows to hold whatever is drawn.
class Picture {
 public:
  static constexpr double kLineHeight = 17;

  struct Style {
    bool bold = false;
    bool centered = false;
    const char* color = "#1f2933";
  };

  // The font has a fixed pitch, so that this holds in every viewer.
  static double width_of(const std::string& words) { return 7.3 * words.size(); }

  // `tip` appears under the pointer.
  void box(Rectangle place, const std::string& fill, const std::string& border,
           const std::string& tip = "");

  // `y` is the top of the line.
  void write(double x, double y, const std::string& words, Style style);

  double bottom() const { return bottom_; }
  std::string svg() const;

 private:
  std::string body_;
  double right_ = 0;
  double bottom_ = 0;
};

}  // namespace convoke::tool
