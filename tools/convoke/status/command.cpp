#include "command.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>
#include <thread>

#include "base/parse.hpp"
#include "print.hpp"
#include "status/formats.hpp"

namespace convoke::tool {
namespace {

constexpr const char* kFooter =
    R"(Run it as the job's user, on any of the job's hosts. It changes nothing in the job. The exit status is
0 whatever the verdict, and 1 if there is no such job. Without JOB, --prometheus covers all of yours.

Examples:
  convoke status
  convoke status train-7 --watch
  convoke status --json | jq .stragglers
  convoke status --prometheus > convoke.tmp && mv convoke.tmp convoke.prom)";

struct Options {
  std::optional<std::string> job;
  bool watch = false;
  bool json = false;
  bool prometheus = false;
};

JobStatus the_only(std::vector<JobStatus> jobs, const Options& options) {
  if (jobs.size() == 1) return std::move(jobs.front());
  if (jobs.empty()) {
    fail(CONVOKE_ERROR_SYSTEM, "no job of yours{} runs on this host",
         options.job ? text(" with the name or id '{}'", parse::printable(*options.job)) : "");
  }
  std::string list;
  for (const JobStatus& job : jobs) list += "\n  " + headline(job);
  refuse("{} jobs of yours run on this host, so give the name or id of one:{}", jobs.size(), list);
}

std::string render(const JobStatus& job, const Options& options) {
  if (options.prometheus) return to_prometheus({&job, 1});
  return options.json ? to_json(job) : to_table(job);
}

// It follows the job that it is given, and returns when that ends.
void watch(JobStatus job, const Options& options) {
  const char* start = ::isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J" : "";
  const char* end = *start == 0 && !options.json ? "\n" : "";
  while (true) {
    print(start + render(job, options) + end);
    std::this_thread::sleep_for(std::chrono::seconds(1));
    std::vector<JobStatus> again = ask_jobs(job.id);
    if (again.empty()) break;
    job = std::move(again.front());
  }
  std::fputs("The job has ended.\n", stderr);
}

int show(const Options& options) {
  std::vector<JobStatus> jobs = ask_jobs(options.job);
  if (options.watch) {
    watch(the_only(std::move(jobs), options), options);
  } else if (options.prometheus && !options.job) {
    print(to_prometheus(jobs));
  } else {
    print(render(the_only(std::move(jobs), options), options));
  }
  return 0;
}

}  // namespace

Command add_status(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("status", "Say who or what slows a running job");
  command->footer(kFooter);
  command->add_option("JOB", options->job, "Its name or id, if this host has several")
      ->type_name("");
  command->add_flag("--watch", options->watch, "Refresh every second, until the job ends");
  CLI::Option* json = command->add_flag("--json", options->json, "Print JSON instead of text");
  command->add_flag("--prometheus", options->prometheus, "Print Prometheus's text format")
      ->excludes(json);
  return {command, [options] { return show(*options); }};
}

}  // namespace convoke::tool
