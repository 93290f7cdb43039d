#include "topo/drawing.hpp"

#include <algorithm>

#include "topo/distances.hpp"
#include "topo/outline.hpp"

namespace convoke::tool {
namespace {

constexpr double kPageWidth = 1280;
constexpr double kGap = 8;
constexpr double kLine = Picture::kLineHeight;
constexpr const char* kFaint = "#52606d";

struct Colors {
  const char* fill;
  const char* border;
};

Colors colors_of(const Outline& outline) {
  switch (outline.kind) {
    case CONVOKE_PART_PACKAGE:
      return {"#eef0f3", "#9aa5b1"};
    case CONVOKE_PART_NUMA_NODE:
      return {"#fdf6e7", "#d9bb7c"};
    case CONVOKE_PART_CORE:
      return {"#dde2e8", "#7b8794"};
    case CONVOKE_PART_GPU:
      return {"#cdeedd", "#3f9d72"};
    case CONVOKE_PART_NIC:
      return outline.rdma ? Colors{"#c3def6", "#2f7bbf"} : Colors{"#e8f2fb", "#8fb8dc"};
    default:
      return {"white", "#b4bcc6"};
  }
}

// An outline's box, placed inside its parent's.
struct Layout {
  const Outline* outline;
  Rectangle place;
  std::vector<Layout> children;
};

// Where a fact starts in its box. A box with others in it has its one fact beside its title.
Rectangle place_of_fact(const Outline& outline, size_t fact) {
  const bool is_beside = !outline.children.empty() && outline.facts.size() == 1;
  return {.x = kGap + (is_beside ? Picture::width_of(outline.title) + 2 * kGap : 0),
          .y = kGap / 2 + (is_beside ? 0 : kLine * (fact + 1)),
          .width = Picture::width_of(outline.facts[fact]),
          .height = kLine};
}

// Children flow from left to right, in rows that fit `room` where they can.
Layout lay_out(const Outline& outline, double room) {
  Layout layout{&outline};
  double right = kGap + Picture::width_of(outline.title);
  double bottom = kGap / 2 + kLine;
  const auto make_room_for = [&](Rectangle place) {
    right = std::max(right, place.x + place.width);
    bottom = std::max(bottom, place.y + place.height);
  };
  for (size_t i = 0; i < outline.facts.size(); ++i) make_room_for(place_of_fact(outline, i));
  double x = kGap;
  double y = bottom + kGap / 2;
  for (const Outline& child : outline.children) {
    Rectangle& place = layout.children.emplace_back(lay_out(child, room - 2 * kGap)).place;
    if (x > kGap && x + place.width + kGap > room) {
      x = kGap;
      y = bottom + kGap;
    }
    place.x = x;
    place.y = y;
    x += place.width + kGap;
    make_room_for(place);
  }
  layout.place = {.width = right + kGap, .height = bottom + kGap};
  return layout;
}

void paint(const Layout& layout, double x, double y, Picture& picture) {
  const Outline& outline = *layout.outline;
  const Colors colors = colors_of(outline);
  picture.box({x, y, layout.place.width, layout.place.height}, colors.fill, colors.border);
  picture.write(x + kGap, y + kGap / 2, outline.title, {.bold = true});
  for (size_t i = 0; i < outline.facts.size(); ++i) {
    const Rectangle place = place_of_fact(outline, i);
    picture.write(x + place.x, y + place.y, outline.facts[i], {.color = kFaint});
  }
  for (const Layout& child : layout.children) {
    paint(child, x + child.place.x, y + child.place.y, picture);
  }
}

void paint_legend(Picture& picture) {
  constexpr double kWidth = 44;
  double y = picture.bottom() + kLine;
  for (const Grid::Cell& entry : distance_legend()) {
    picture.box({0, y, kWidth, kLine}, entry.fill, "white");
    picture.write(kWidth / 2, y, entry.words, {.centered = true});
    picture.write(kWidth + kGap, y, entry.tip, {.color = kFaint});
    y += kLine + 2;
  }
}

}  // namespace

Picture draw(const topology::Machine& machine) {
  Picture picture;
  const Outline tree = outline(machine);
  paint(lay_out(tree, kPageWidth), 0, 0, picture);
  if (const Grid grid = distance_grid(machine); !grid.rows.empty()) {
    grid.draw(picture);
    paint_legend(picture);
  }
  return picture;
}

}  // namespace convoke::tool
