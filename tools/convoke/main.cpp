// The command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/types.hpp"
#include "bench/bench.hpp"
#include "bench/collectives.hpp"
#include "command.hpp"
#include "info.hpp"
#include "rendezvous/stores/address.hpp"
#include "run/run.hpp"

namespace convoke::tool {
namespace {

constexpr int kBadUsage = 2;
constexpr double kLargestSize = size_t{1} << 40;
constexpr const char* kAsRank = "--as-rank";  // tells the ranks that -n starts to ignore -n

constexpr const char* kFooter = R"(Examples:
  convoke run -n 4 -- ./train     start four ranks of a program
  convoke bench -n 4              time allreduce on four ranks
  convoke status                  say who or what slows a running job
  convoke info                    show what works here, and every setting
  convoke COMMAND --help          list a command's options)";

constexpr const char* kInfoFooter =
    R"(The exit status is 1 if a setting, or a launcher's variable, would fail a job here.

Examples:
  convoke info
  convoke info --json)";

constexpr const char* kBenchFooter =
    R"(Sizes count the bytes of the larger buffer, and take K, M or G. Without -n, this is one rank of
whichever launcher started it. The exit status is 1 if any element was wrong.

Examples:
  convoke bench -n 4 -b 8 -e 128M -f 2
  convoke bench -n 2 -c reduce_scatter -d bfloat16 -o avg --json
  CONVOKE_TRANSPORTS=tcp convoke bench -n 2
  srun -N 2 convoke bench)";

constexpr const char* kRunFooter =
    R"(Everything after -- is the program and its arguments. The exit status is 0, or that of the first
rank to fail (128 + the signal's number if it was killed).

Examples:
  convoke run -n 4 -- ./train --epochs 3
  convoke run -n 2 --replace-gloo -- python train.py

  One job of 8 ranks, 4 on machine a and 4 on machine b:
  a$ convoke run -n 4 --hosts 2 --host-index 0 --store tcp://a:29500 -- ./train
  b$ convoke run -n 4 --hosts 2 --host-index 1 --store tcp://a:29500 -- ./train)";

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Start ranks of a program on this machine");
  run->footer(kRunFooter)->positionals_at_end();
  run->add_option("-n,--ranks", options.ranks, "Ranks on each machine: the job has N x H")
      ->type_name("N")
      ->required()
      ->transform(whole_number(1, kLargestJob));
  CLI::Option* hosts = run->add_option("--hosts", options.hosts, "Machines in the job")
                           ->type_name("H")
                           ->transform(whole_number(1, kLargestJob));
  run->add_option("--host-index", options.host_index, "This machine's number, from 0 to H - 1")
      ->type_name("I")
      ->transform(whole_number(0, kLargestJob - 1))
      ->needs(hosts);
  run->add_option("--store", options.store,
                  "Where ranks meet: FIRST_HOST:PORT, file:///DIR or redis://HOST:PORT")
      ->type_name("URL");
  run->add_flag("--keep-going", options.keep_going, "Let the job outlive a failed rank");
  run->add_flag("--replace-gloo", options.replace_gloo,
                "Serve PyTorch and JAX programs that ask for Gloo");
  run->add_flag("--replace-nccl", options.replace_nccl,
                "Serve programs that use NCCL, by preloading the drop-in");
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

size_t parse_size(const std::string& flag, const std::string& spelling) {
  const std::string word = parse::lower_case(parse::unquote(spelling));
  double number = 0;
  const auto [end, error] =
      std::from_chars(word.data(), word.data() + word.size(), number, std::chars_format::fixed);
  const std::string_view rest = parse::trim(end);
  for (const std::string unit : {"", "k", "m", "g", "t"}) {
    const bool matches =
        rest == unit || rest == unit + "b" || (!unit.empty() && rest == unit + "ib");
    const bool splits_a_byte = unit.empty() && number != std::floor(number);
    if (matches && error == std::errc() && !splits_a_byte && number >= 0 &&
        number <= kLargestSize) {
      return std::llround(number);
    }
    number *= 1024;
  }
  refuse("{} takes a size such as 4096, 64K or 1.5GiB, up to 1T, not '{}'", flag, spelling);
}

// An option that takes one of `names`, and passes its index on.
void add_choice(CLI::App& app, const std::string& flags, const std::string& meaning,
                const std::vector<std::string>& names, const std::function<void(int)>& choose) {
  const auto on_name = [=](const std::string& name) {
    choose(static_cast<int>(std::find(names.begin(), names.end(), name) - names.begin()));
  };
  std::string help = meaning + ":";
  for (size_t i = 0; i < names.size(); ++i) help += (i % 5 == 0 ? "\n  " : " ") + names[i];
  app.add_option_function<std::string>(flags, on_name, help)
      ->type_name("NAME")
      ->transform(CLI::IsMember(names, CLI::ignore_case, CLI::ignore_underscore).description(""));
}

void add_bench_choices(CLI::App& bench, BenchOptions& options) {
  std::vector<std::string> names;
  for (const Collective& collective : collectives()) names.emplace_back(collective.name);
  add_choice(bench, "-c,--collective", "What to time (default allreduce)", names,
             [&options](int index) { options.collective = collectives()[index].name; });
  names.clear();
  for (const TypeInfo& type : std::span(kTypes).subspan(CONVOKE_INT8))
    names.emplace_back(type.name);
  add_choice(bench, "-d,--type", "The elements' type (default float32)", names,
             [&options](int index) { options.dtype = convoke_dtype(CONVOKE_INT8 + index); });
  names = {kOperatorNames.begin() + CONVOKE_SUM, kOperatorNames.end()};
  add_choice(bench, "-o,--op", "The operator (default sum)", names,
             [&options](int index) { options.op = CONVOKE_SUM + index; });
  names = {"host"};
  for (const Vendor* vendor : all_vendors()) names.emplace_back(vendor->name());
  add_choice(
      bench, "--memory", "Where the buffers are (default host)", names,
      [&options](int index) { options.gpu = index > 0 ? all_vendors()[index - 1] : nullptr; });
  bench.add_flag("--one-kernel", options.one_kernel, "Run small calls on GPUs as one kernel each");
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options, int& local_ranks) {
  CLI::App* bench = app.add_subcommand("bench", "Time a collective, and check its results");
  bench->footer(kBenchFooter)->option_defaults()->take_last();
  add_local_ranks(*bench, local_ranks);
  add_size(*bench, "-b,--min-bytes", options.first_bytes, "The first size (default 8)");
  add_size(*bench, "-e,--max-bytes", options.last_bytes,
           "The last size (default 64M, or -b if larger)");
  bench->add_option("-f,--factor", options.factor, "From one size to the next (default 2)");
  add_bench_choices(*bench, options);
  bench->add_option("-r,--root", options.root, "The root (default 0)")
      ->transform(whole_number(0, kLargestJob - 1));
  add_seconds(*bench, options.seconds, "For each measurement (default 0.05)");
  bench->add_option("--iterations", options.iterations, "A fixed number of calls instead")
      ->transform(whole_number(1, INT_MAX));
  bench->add_flag("--json", options.json, "Print JSON instead of a table");
  bench->callback([bench, &options, &local_ranks] {
    if (bench->count("-e") == 0) {
      options.last_bytes = std::max(options.last_bytes, options.first_bytes);
    }
    if (local_ranks > 0 && options.root >= local_ranks) {
      refuse("--root is {}, but the ranks are 0 to {}", options.root, local_ranks - 1);
    }
    check(options);
  });
  return bench;
}

// The ranks keep our stdout and stderr, so that they can tell a terminal.
int rerun_as_ranks(int ranks, std::span<char*> arguments) {
  RunOptions options{.ranks = ranks, .relay_output = false};
  options.command.assign(arguments.begin(), arguments.end());
  options.command.front() = std::filesystem::read_symlink("/proc/self/exe");
  options.command.emplace_back(kAsRank);
  return run(options);
}

int dispatch(std::span<char*> arguments) {
  CLI::App app("Convoke: collective communication for heterogeneous clusters", "convoke");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag("--version", text("convoke {}", convoke_version_string()));
  RunOptions run_options;
  const CLI::App* run_command = add_run(app, run_options);
  BenchOptions bench_options;
  int local_ranks = 0;
  const CLI::App* bench_command = add_bench(app, bench_options, local_ranks);
  const Command commands[] = {{bench_command, [&] { return bench(bench_options); }, &local_ranks},
                              add_topo(app),
                              add_probe(app),
                              add_plan(app),
                              add_status(app)};
  bool info_as_json = false;
  CLI::App* info_command =
      app.add_subcommand("info", "Show the version, transports, devices, settings and launcher");
  info_command->footer(kInfoFooter)->add_flag("--json", info_as_json, "Print JSON instead of text");

  // CLI11 would take some of the program's arguments apart, so it never sees them.
  const auto dashes = std::find(arguments.begin(), arguments.end(), std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - arguments.begin()), arguments.data());
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (dashes != arguments.end()) {
    if (!run_command->parsed()) refuse("only convoke run takes a program after --");
    std::vector<std::string>& command = run_options.command;
    command.insert(command.end(), command.empty() ? dashes + 1 : dashes, arguments.end());
  }

  if (run_command->parsed()) return run(run_options);
  if (info_command->parsed()) return info(info_as_json);
  for (const Command& command : commands) {
    if (command.parser == nullptr || !command.parser->parsed()) continue;
    const bool starts_ranks = command.local_ranks != nullptr && *command.local_ranks > 0 &&
                              command.parser->count(kAsRank) == 0;
    return starts_ranks ? rerun_as_ranks(*command.local_ranks, arguments) : command.run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace

void add_local_ranks(CLI::App& command, int& local_ranks) {
  command.add_option("-n,--ranks", local_ranks, "Start so many ranks on this machine")
      ->type_name("N")
      ->transform(whole_number(1, kLargestJob));
  command.add_flag(kAsRank)->group("");
}

CLI::Validator whole_number(int least, int most) {
  const auto read = [least, most](std::string& word) -> std::string {
    const std::optional<uint64_t> number = parse::number(parse::unquote(word), least, most);
    if (!number)
      return text("it takes a number from {} to {}, not '{}'", least, most, parse::printable(word));
    word = std::to_string(*number);
    return "";
  };
  return {read, ""};
}

void add_seconds(CLI::App& command, double& seconds, const char* meaning) {
  const auto set = [&seconds](const std::string& word) {
    const std::optional<double> time = parse::seconds(parse::unquote(word));
    if (!time)
      refuse("--seconds must be a time such as 0.2, 200ms or 1min, not '{}'",
             parse::printable(word));
    seconds = *time;
  };
  command.add_option_function<std::string>("--seconds", set, meaning)->type_name("TIME");
}

void add_size(CLI::App& command, const std::string& flags, size_t& bytes, const char* meaning) {
  const auto set = [flags, &bytes](const std::string& word) { bytes = parse_size(flags, word); };
  command.add_option_function<std::string>(flags, set, meaning)->type_name("SIZE");
}

}  // namespace convoke::tool

int main(int argc, char** argv) {
  try {
    return convoke::tool::dispatch({argv, argv + argc});
  } catch (...) {
    const convoke::Error error = convoke::current_error();
    std::fprintf(stderr, "convoke: %s\n", error.what());
    return error.status == CONVOKE_ERROR_INVALID_ARGUMENT ? convoke::tool::kBadUsage : 1;
  }
}
