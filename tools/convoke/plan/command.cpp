#include "command.hpp"

#include <CLI/CLI.hpp>
#include <cmath>

#include "algorithms/algorithm.hpp"
#include "base/parse.hpp"
#include "plan/plan.hpp"
#include "print.hpp"

namespace convoke::tool {
namespace {

constexpr int kLargestCount = 1 << 20;

constexpr const char* kFooter =
    R"(It needs no cluster. The size counts the bytes of the larger buffer, and takes K, M or G. Links
carry 25 Gbit/s with a latency of 6 us, unless a flag or the file says otherwise. A latency is half
of a round trip.

Examples:
  convoke plan --hosts 4 --ranks-per-host 8 --gbit 100 -b 64M
  convoke plan --ranks-per-host 1,3 -c broadcast
  convoke plan --hosts 2048 --ranks-per-host 8 --racks 64 --rack-gbit 800
  convoke plan --hosts 8 --sites 2 --site-gbit 1 --site-latency 20000
  convoke plan --torus 4x4x4 -c allgather --json
  convoke plan --cluster-file cluster.json --ranks-per-host 128 --numa-nodes 4)";

CLI::Option* counting(CLI::Option* option, const char* name) {
  return option->type_name(name)->transform(whole_number(1, kLargestCount));
}

std::vector<int> parse_torus(const std::string& spelling) {
  const std::string lengths = parse::lower_case(spelling);
  std::vector<int> shape;
  for (const std::string_view piece : parse::split(lengths, 'x')) {
    const std::optional<uint64_t> length = parse::number(piece, 1, kLargestCount);
    if (!length || shape.size() == ClusterFile::kMostAxes) {
      refuse("--torus takes one to three lengths, such as 3x3 or 4x4x8, not '{}'", spelling);
    }
    shape.push_back(static_cast<int>(*length));
  }
  return shape;
}

// An option that takes a decimal number, and stores it in smaller units.
void add_quantity(CLI::App& plan, const std::string& flag, uint64_t& value, double units,
                  const std::string& meaning) {
  const auto set = [flag, &value, units](double given) {
    if (!(given >= 0.001 && given <= 1e6)) refuse("{} takes 0.001 to 1000000, not {}", flag, given);
    value = std::llround(given * units);
  };
  plan.add_option_function<double>(flag, set, meaning)->type_name("NUMBER");
}

void add_job_shape(CLI::App& plan, JobShape& job) {
  CLI::Option* file =
      plan.add_option("--cluster-file", job.cluster_file, "A cluster file, as for CONVOKE_TOPOLOGY")
          ->type_name("FILE");
  counting(plan.add_option("--hosts", job.hosts,
                           "Hosts in the job: the first so many of a file or torus"),
           "H");
  counting(plan.add_option("--ranks-per-host", job.ranks_per_host,
                           "A list repeats over the hosts (default 1)"),
           "N[,N]")
      ->delimiter(',');
  counting(
      plan.add_option("--numa-nodes", job.numa_nodes, "On each host, with the ranks bound to them"),
      "N");
  CLI::Option* racks =
      counting(plan.add_option("--racks", job.racks, "Racks that the hosts are spread over"), "R")
          ->excludes(file);
  CLI::Option* sites = counting(plan.add_option("--sites", job.sites,
                                                "Sites that the hosts or racks are spread over"),
                                "S")
                           ->excludes(file);
  plan.add_option_function<std::string>(
          "--torus", [&job](const std::string& lengths) { job.torus = parse_torus(lengths); },
          "The hosts form a torus")
      ->type_name("XxY[xZ]")
      ->excludes(file)
      ->excludes(racks)
      ->excludes(sites);
  add_quantity(plan, "--gbit", job.link.bits_per_second, 1e9, "A host's link, in Gbit/s");
  add_quantity(plan, "--latency", job.link.latency_nanoseconds, 1e3,
               "Between hosts, in microseconds");
  add_quantity(plan, "--rack-gbit", job.rack_link.bits_per_second, 1e9,
               "A rack's uplink, in Gbit/s");
  add_quantity(plan, "--rack-latency", job.rack_link.latency_nanoseconds, 1e3,
               "Between racks, in microseconds");
  add_quantity(plan, "--site-gbit", job.site_link.bits_per_second, 1e9,
               "A site's uplink, in Gbit/s");
  add_quantity(plan, "--site-latency", job.site_link.latency_nanoseconds, 1e3,
               "Between sites, in microseconds");
  plan.add_flag("--rdma", job.rdma, "Hosts reach each other by RDMA");
  plan.add_option("--ranks-per-cpu", job.ranks_per_cpu, "How many ranks take turns on a CPU")
      ->transform(whole_number(1, 4096));
  plan.add_flag_callback(
      "--no-shm", [&job] { job.shared_memory = false; }, "Ranks do not share memory");
}

void add_call(CLI::App& plan, PlanOptions& options) {
  std::vector<std::string> collectives;
  collectives.reserve(kScheduledOperations);
  for (size_t index = 0; index < kScheduledOperations; ++index) {
    collectives.emplace_back(name_of(static_cast<Operation>(index)));
  }
  const auto set_operation = [collectives, &options](const std::string& name) {
    options.operation =
        static_cast<Operation>(std::ranges::find(collectives, name) - collectives.begin());
  };
  plan.add_option_function<std::string>("-c,--collective", set_operation,
                                        "The operation (default allreduce)")
      ->type_name("NAME")
      ->transform(
          CLI::IsMember(collectives, CLI::ignore_case, CLI::ignore_underscore).description(""));
  add_size(plan, "-b,--bytes", options.bytes, "The call's size (default 16M)");
  plan.add_flag("--exact", options.exact, "As with CONVOKE_EXACT=1");
  const std::vector<std::string> algorithms(algorithm_names().begin(), algorithm_names().end());
  plan.add_option("--algorithm", options.algorithm, "Predict this one's time instead")
      ->type_name("NAME")
      ->transform(
          CLI::IsMember(algorithms, CLI::ignore_case, CLI::ignore_underscore).description(""));
}

}  // namespace

Command add_plan(CLI::App& app) {
  CLI::App* plan =
      app.add_subcommand("plan", "Say which algorithm a call would use, why, and its time");
  const auto options = std::make_shared<PlanOptions>();
  plan->footer(kFooter);
  add_job_shape(*plan, options->job);
  add_call(*plan, *options);
  plan->add_flag("--json")->description("Print JSON instead of text");
  return {plan, [plan, options] {
            const PlanReport report = make_plan(*options);
            print(plan->count("--json") > 0 ? to_json(report) : to_text(report));
            return 0;
          }};
}

}  // namespace convoke::tool
