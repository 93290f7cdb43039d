#include "display/picture.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::tool {
namespace {

constexpr double kMargin = 16;

std::string escaped(const std::string& words) {
  std::string result;
  for (const char letter : words) {
    if (letter == '&' || letter == '<' || letter == '>') {
      result += text("&#{};", static_cast<int>(letter));
    } else {
      result += letter >= ' ' && letter <= '~' ? letter : '?';
    }
  }
  return result;
}

}  // namespace

void Picture::box(Rectangle place, const std::string& fill, const std::string& border,
                  const std::string& tip) {
  body_ += text(R"(<rect x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{:.0f}" rx="3")", place.x,
                place.y, place.width, place.height);
  body_ += text(R"( fill="{}" stroke="{}")", fill, border);
  body_ += tip.empty() ? "/>\n" : text("><title>{}</title></rect>\n", escaped(tip));
  right_ = std::max(right_, place.x + place.width);
  bottom_ = std::max(bottom_, place.y + place.height);
}

void Picture::write(double x, double y, const std::string& words, Style style) {
  if (words.empty()) return;
  body_ += text("<text x=\"{:.0f}\" y=\"{:.0f}\" fill=\"{}\"{}{}>{}</text>\n", x, y + 13,
                style.color, style.bold ? R"( font-weight="bold")" : "",
                style.centered ? R"( text-anchor="middle")" : "", escaped(words));
  right_ = std::max(right_, x + width_of(words) / (style.centered ? 2 : 1));
  bottom_ = std::max(bottom_, y + kLineHeight);
}

std::string Picture::svg() const {
  return text(R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}"
 viewBox="0 0 {0:.0f} {1:.0f}" font-family="DejaVu Sans Mono, Menlo, monospace" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<g transform="translate({2} {2})">
{3}</g>
</svg>
)svg",
              right_ + 2 * kMargin, bottom_ + 2 * kMargin, kMargin + 0.5, body_);
}

}  // namespace convoke::tool
