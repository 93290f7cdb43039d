// The command line. This is the only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <climits>
#include <cstdio>

#include "base/error.hpp"
#include "run/run.hpp"

namespace convoke::tool {
namespace {

constexpr int kBadUsage = 2;

constexpr const char* kRunFooter = R"(
Everything after -- is the program and its arguments. The exit status is 0, or that of the first
rank to fail (128 + the signal's number if it was killed).

Examples:
  convoke run -n 4 -- ./train --epochs 3

  One job of 8 ranks, 4 on machine a and 4 on machine b:
  a$ convoke run -n 4 --hosts 2 --host-index 0 --store tcp://a:29500 -- ./train
  b$ convoke run -n 4 --hosts 2 --host-index 1 --store tcp://a:29500 -- ./train)";

CLI::Validator at_least(int least) { return CLI::Range(least, INT_MAX).description(""); }

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Start ranks of a program on this machine");
  run->footer(kRunFooter)->positionals_at_end();
  run->add_option("-n,--ranks", options.ranks, "Ranks on each machine: the job has N x H")
      ->type_name("N")
      ->required()
      ->check(at_least(1));
  CLI::Option* hosts = run->add_option("--hosts", options.hosts, "Machines in the job")
                           ->type_name("H")
                           ->check(at_least(1));
  run->add_option("--host-index", options.host_index, "This machine's number, from 0 to H - 1")
      ->type_name("I")
      ->check(at_least(0))
      ->needs(hosts);
  run->add_option("--store", options.store,
                  "Where ranks meet: tcp://FIRST_HOST:PORT, file:///DIR or redis://HOST:PORT")
      ->type_name("URL");
  run->add_flag("--keep-going", options.keep_going, "Let the job outlive a failed rank");
  run->add_flag_callback(
      "--no-bind", [&options] { options.bind = false; }, "Do not bind ranks to cores");
  run->add_option("program", options.command, "The program and its arguments")->type_name("");
  run->callback([run, &options] {
    if (options.hosts > 1 && run->count("--host-index") == 0) {
      refuse("--hosts needs --host-index: this machine's number, from 0 to {}", options.hosts - 1);
    }
  });
  return run;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Convoke: collective communication for heterogeneous clusters", "convoke");
  RunOptions run_options;
  const CLI::App* run_command = add_run(app, run_options);

  // CLI11 would take some of the program's arguments apart, so it never sees them.
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (dashes != end) {
    std::vector<std::string>& command = run_options.command;
    command.insert(command.end(), command.empty() ? dashes + 1 : dashes, end);
  }

  if (run_command->parsed()) return run(run_options);
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace convoke::tool

int main(int argc, char** argv) {
  try {
    return convoke::tool::dispatch(argc, argv);
  } catch (...) {
    const convoke::Error error = convoke::current_error();
    std::fprintf(stderr, "convoke: %s\n", error.what());
    return error.status == CONVOKE_ERROR_INVALID_ARGUMENT ? convoke::tool::kBadUsage : 1;
  }
}
