#include "status/client.hpp"

#include <unistd.h>

#include <fstream>
#include <list>
#include <set>

#include "base/text.hpp"
#include "os/local_socket.hpp"
#include "os/processors.hpp"
#include "os/unix_socket_facts.hpp"
#include "status/service.hpp"

namespace convoke::tool {
namespace {

using namespace std::chrono_literals;
using status::SocketName;

constexpr Duration kLongestWait = 1750ms;
constexpr Duration kTimeToReply = 200ms;

// Any rank can answer for its job. Several are asked, since some may be stopped.
constexpr size_t kMostRanksGreeted = 32;
constexpr size_t kLargestReport = size_t{1} << 30;

std::string id_of(uint64_t job) { return text("{:016x}", job); }

std::map<uint64_t, std::map<int, SocketName>> find_sockets() {
  std::ifstream table("/proc/net/unix");
  if (!table) fail_with_errno("read /proc/net/unix");
  std::map<uint64_t, std::map<int, SocketName>> sockets;  // by job and rank
  for (std::string line; std::getline(table, line);) {
    const size_t at = line.find(" @");
    if (at == std::string::npos) continue;
    if (const auto name = SocketName::parse(std::string_view(line).substr(at + 2))) {
      sockets[name->job].emplace(name->rank, *name);
    }
  }
  return sockets;
}

// Gets one job's report. It greets the job's ranks on this host, and asks the first that answers.
class JobQuery {
 public:
  JobQuery(network::EventLoop& loop, const std::map<int, SocketName>& sockets, Time deadline)
      : deadline_(deadline) {
    for (const auto& [rank, name] : sockets) {
      os::Descriptor socket = os::connect_locally(name.to_string());
      if (!socket || !os::leads_to_own_user(socket.get())) continue;
      pids_[rank] = os::peer_process(socket.get()).value_or(0);
      name_ = name;
      ++pending_;
      tasks_.push_back(loop.spawn(ask_rank(network::Stream(loop, std::move(socket)), name)));
      if (tasks_.size() == kMostRanksGreeted) break;
    }
  }

  bool is_over() const { return report_ || pending_ == 0; }

  // Nothing, if the job is another user's or has just ended.
  std::optional<JobStatus> result() const {
    if (report_) return JobStatus{id_of(name_.job), *report_, status::judge(*report_)};
    if (!refusal_.empty()) {
      fail(CONVOKE_ERROR_SYSTEM, "job {} does not take this command: {}", id_of(name_.job),
           refusal_);
    }
    return pids_.empty() ? std::nullopt : std::optional(describe_silence());
  }

 private:
  Async<> ask_rank(network::Stream stream, SocketName name) {
    bool is_asked = false;
    try {
      const network::Credentials credentials = name.credentials();
      const network::Greeting greeting =
          co_await handshake_as_dialler(stream, credentials, deadline_);
      if (greeting.answer != network::Answer::accepted) {
        refusal_ = greeting.explain();
      } else if (!std::exchange(has_asked_, true)) {
        is_asked = true;
        const Duration max_wait = deadline_ - kTimeToReply - Clock::now();
        co_await stream.write(network::make_frame(serialize(max_wait)), deadline_);
        const std::string bytes = co_await stream.read_frame(kLargestReport, deadline_);
        report_ = deserialize<status::Report>(bytes);
      }
    } catch (const network::BrokenStream& broken) {
      const bool has_ended = broken.cause == network::BrokenStream::Cause::closed;
      if (has_ended) pids_.erase(name.rank);
      if (has_ended && is_asked) pids_.clear();
    }
    --pending_;
  }

  // All that can be said when no rank on this host answers.
  JobStatus describe_silence() const {
    JobStatus job{id_of(name_.job)};
    job.report.ranks.resize(name_.size, {.state = CONVOKE_RANK_UNREACHABLE});
    std::vector<int> stopped;
    for (const auto& [rank, pid] : pids_) {
      job.report.ranks[rank] = {os::host_name(), pid, CONVOKE_RANK_STOPPED};
      stopped.push_back(rank);
    }
    job.verdict = {
        .health = CONVOKE_HEALTH_STUCK,
        .message =
            text("The job's ranks on this host are stopped, so only another host can say more: {}.",
                 job.report.name(stopped)),
        .waiting_for = stopped};
    return job;
  }

  const Time deadline_;
  SocketName name_;
  std::map<int, int> pids_;  // by rank
  int pending_ = 0;
  bool has_asked_ = false;
  std::string refusal_;
  std::optional<status::Report> report_;
  std::vector<network::Task> tasks_;
};

}  // namespace

std::vector<JobStatus> ask_jobs(const std::optional<std::string>& wanted) {
  const Time deadline = from_now(kLongestWait);
  network::EventLoop loop;
  std::list<JobQuery> queries;
  for (const auto& [job, sockets] : find_sockets()) {
    const uint64_t name_hash = sockets.begin()->second.name_hash;
    if (!wanted || *wanted == id_of(job) || SocketName::hash_of(job, *wanted) == name_hash) {
      queries.emplace_back(loop, sockets, deadline);
    }
  }
  while (Clock::now() < deadline && !std::ranges::all_of(queries, &JobQuery::is_over)) {
    loop.run_one(deadline);
  }
  std::vector<JobStatus> jobs;
  for (const JobQuery& query : queries) {
    if (std::optional<JobStatus> job = query.result()) jobs.push_back(std::move(*job));
  }
  return jobs;
}

}  // namespace convoke::tool
