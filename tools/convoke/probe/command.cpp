#include "command.hpp"

#include <CLI/CLI.hpp>
#include <memory>

#include "probe/probe.hpp"

namespace convoke::tool {
namespace {

constexpr const char* kFooter =
    R"(Without -n, this is one rank of whichever launcher started it. Rank 0 prints and writes the files.
Only with --check do its findings change the exit status.

Examples:
  convoke probe -n 4
  srun -N 16 convoke probe --svg links.svg
  srun -N 256 --ntasks-per-node 8 convoke probe --one-per-host --cluster-file cluster.json
  srun -N 16 convoke probe --check --one-per-host
  srun -N 16 convoke probe --json | jq .slow_links)";

}  // namespace

Command add_probe(CLI::App& app) {
  struct Arguments {
    probe::Options options;
    int local_ranks = 0;
  };
  const auto arguments = std::make_shared<Arguments>();
  probe::Options& options = arguments->options;
  CLI::App* command = app.add_subcommand(
      "probe", "Measure each pair of ranks, and name sites, slow links and slow hosts");
  command->footer(kFooter);
  add_local_ranks(*command, arguments->local_ranks);
  add_seconds(*command, options.seconds, "For each pair (default 0.2)");
  command
      ->add_option("--threshold", options.threshold,
                   "A link is slow below this share of the typical speed (default 0.5)")
      ->type_name("SHARE");
  command->add_flag("--one-per-host", options.one_per_host, "Measure only each host's first rank");
  command->add_option("--svg", options.svg, "Draw a heat map too")->type_name("FILE");
  command
      ->add_option("--cluster-file", options.cluster_file,
                   "Write or update a file for CONVOKE_TOPOLOGY")
      ->type_name("FILE");
  command->add_flag("--check", options.check, "Exit with status 1 if it finds a fault");
  command->add_flag("--json", options.json, "Print JSON instead of text");
  command->callback([&options] { probe::check(options); });
  return {command, [arguments] { return probe::run(arguments->options); }, &arguments->local_ranks};
}

}  // namespace convoke::tool
