// `convoke topo`: shows one machine as the library sees it.
#include "command.hpp"

#include <CLI/CLI.hpp>
#include <memory>
#include <optional>

#include "base/error.hpp"
#include "display/output_file.hpp"
#include "print.hpp"
#include "topo/distances.hpp"
#include "topo/drawing.hpp"
#include "topo/json.hpp"
#include "topo/outline.hpp"
#include "topology/discovery.hpp"

namespace convoke::tool {
namespace {

constexpr const char* kFooter =
    R"(It shows only the cores that this process may use, so run it as the job would be run.

Examples:
  convoke topo
  convoke topo --svg machine.svg
  convoke topo --json | jq '.gpus[].nearest_nic'

  Another machine, which needs only hwloc:
  other$ lstopo other.xml
  here$  convoke topo --input other.xml)";

struct TopoOptions {
  std::optional<std::string> input;
  std::optional<std::string> svg;
  bool json = false;
};

std::string describe(const topology::Machine& machine) {
  std::string report = to_text(outline(machine)) + '\n';
  const Grid grid = distance_grid(machine);
  if (grid.rows.empty()) return report + "hwloc sees no GPU or NIC.\n";
  report += grid.to_text() + '\n';
  for (const Grid::Cell& entry : distance_legend()) {
    report += text("  {:4}  {}\n", entry.words, entry.tip);
  }
  return report;
}

int topo(const TopoOptions& options) {
  if (options.svg && options.input && are_one_file(*options.svg, *options.input)) {
    refuse("--svg and --input name one file, {}", *options.svg);
  }
  const topology::Machine machine =
      options.input ? topology::read_machine(*options.input) : topology::usable_machine();
  if (options.svg) write_file(*options.svg, draw(machine).svg());
  print(options.json ? to_json(machine) : describe(machine));
  return 0;
}

}  // namespace

Command add_topo(CLI::App& app) {
  const auto options = std::make_shared<TopoOptions>();
  CLI::App* command =
      app.add_subcommand("topo", "Show this machine's cores, GPUs and NICs, and their distances");
  command->footer(kFooter);
  command->add_option("-i,--input", options->input, "Read an hwloc XML export instead")
      ->type_name("FILE");
  command->add_option("--svg", options->svg, "Draw a picture too")->type_name("FILE");
  command->add_flag("--json", options->json, "Print JSON instead of text");
  return {command, [options] { return topo(*options); }};
}

}  // namespace convoke::tool
