#include "settings/job_place.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/parse.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/nesting.hpp"

namespace convoke {
namespace {

using Kind = Launcher::Kind;

std::shared_ptr<const StoreAddress> tcp_store_at(std::string host, int port) {
  return std::make_shared<const StoreAddress>(
      StoreAddress{.host = std::move(host), .port = static_cast<uint16_t>(port)});
}

std::shared_ptr<const StoreAddress> socket_for(const Launcher& launcher) {
  const std::string identity =
      launcher.identity.empty() ? text("parent {}", ::getppid()) : launcher.identity;
  const uint64_t hash = mix(mix(::getuid(), launcher.name), identity);
  return parse_store_url(text("local://job-{:016x}", hash));
}

// torchrun holds MASTER_PORT itself, and other torchruns hold its neighbours. These ports lie above
// those that Linux hands out, and at least 1000 away from MASTER_PORT.
int port_beside_torchrun(int master_port) { return 61000 + master_port % 4000; }

std::shared_ptr<const StoreAddress> master_store(const Environment& environment) {
  if (!environment.has("MASTER_ADDR") || !environment.has("MASTER_PORT")) return nullptr;
  const auto master = parse::host_and_port(parse::unquote(environment.get("MASTER_ADDR")));
  if (!master || master->port != 0) {
    refuse("MASTER_ADDR is \"{}\", but it must be a host's name or address",
           parse::printable(environment.get("MASTER_ADDR")));
  }
  const bool torchrun =
      std::ranges::count(find_launchers(environment), Kind::torchrun, &Launcher::kind) > 0;
  const int port = environment.checked_number("MASTER_PORT", 1, UINT16_MAX).value_or(0);
  return tcp_store_at(master->host, torchrun ? port_beside_torchrun(port) : port);
}

void imply_store(const Environment& environment, const std::optional<Launcher>& launcher,
                 JoinOptions& join) {
  if (launcher && launcher->local_size == join.size) {
    join.store = socket_for(*launcher);
    return;
  }
  join.store = master_store(environment);
  if (!launcher || launcher->name != kSlurm) return;
  // An image's MASTER_ADDR=localhost is of no use to a step on several nodes.
  if (join.store && !join.store->on_loopback() && join.store->host != "localhost") return;
  if (const std::optional<SlurmStore> store = slurm_store(environment)) {
    join.store = tcp_store_at(store->host, store->port);
    join.launch.first_on_store_host = store->first_on_host;
  }
}

[[noreturn]] void refuse_without_store(const Environment& environment, int size) {
  std::string_view alternative;
  if (environment.has("MASTER_ADDR")) {
    alternative = "; or set MASTER_PORT, since MASTER_ADDR is set";
  } else if (environment.has("MASTER_PORT")) {
    alternative = "; or set MASTER_ADDR, since MASTER_PORT is set";
  } else if (environment.has("RANK")) {
    alternative = "; or set MASTER_ADDR and MASTER_PORT";
  }
  refuse(
      "{} ranks that may be on several hosts need a store to meet through: set CONVOKE_STORE to "
      "tcp://host:port on the first rank's host, file:///dir or redis://host:port{}",
      size, alternative);
}

[[noreturn]] void refuse_without_size(const std::optional<Launcher>& launcher, bool has_store) {
  const std::string_view store = has_store ? ""
                                 : launcher && launcher->local_size
                                     ? ", and on several hosts CONVOKE_STORE too"
                                     : ", and CONVOKE_STORE too";
  if (!launcher) refuse("a rank is given but no size: set CONVOKE_SIZE{}", store);
  if (launcher->size_variable.empty()) {
    refuse("{} gives a rank in {} but no size: set CONVOKE_SIZE{}", launcher->name,
           launcher->rank_variable, store);
  }
  refuse("{} is set but {} is not: set it, or CONVOKE_SIZE", launcher->rank_variable,
         launcher->size_variable);
}

// Under a launcher that is not known here, each process would otherwise work alone and succeed.
void check_nothing_hints_at_more(const Environment& environment) {
  // If every launcher reports a single rank, it was started inside a larger job on purpose. That
  // explains any sign of more ranks.
  for (const Launcher& launcher : find_launchers(environment)) {
    if (launcher.kind == Kind::torchrun || environment.number(launcher.size_variable) != 1) return;
  }
  if (const std::optional<std::string> sign = sign_of_more_ranks(environment)) {
    refuse(
        "{}={} suggests a job of several ranks, but no launcher that Convoke knows describes one: "
        "set CONVOKE_RANK, CONVOKE_SIZE and CONVOKE_STORE, or CONVOKE_SIZE=1 to run alone",
        parse::printable(*sign), parse::printable(environment.get(*sign)));
  }
}

std::optional<Launcher> launcher_for(const Environment& environment,
                                     const SettingsDraft& draft) try {
  return innermost_launcher(environment);
} catch (const Error&) {
  if (!draft.rank || !draft.size) throw;
  return std::nullopt;  // the rank and size are given, so a conflict does not matter
}

void set_rank_and_size(const Environment& environment, const std::optional<Launcher>& launcher,
                       SettingsDraft& draft) {
  JoinOptions& join = draft.join;
  std::optional<int> rank = draft.rank;
  std::optional<int> size = draft.size;
  std::string_view rank_source = "CONVOKE_RANK";
  std::string_view size_source = "CONVOKE_SIZE";
  if (!rank && launcher) {
    rank_source = launcher->rank_variable;
    rank = environment.checked_number(rank_source, 0, kLargestJob - 1);
  }
  if (!size && (launcher || environment.has("WORLD_SIZE"))) {
    size_source = launcher ? launcher->size_variable : "WORLD_SIZE";
    size = environment.checked_number(size_source, 1, kLargestJob);
    join.launch.size_source =
        text("{} ({})", launcher ? launcher->name : "the environment", size_source);
  }
  if (rank && !size) refuse_without_size(launcher, join.store || environment.has("MASTER_ADDR"));

  join.rank = rank.value_or(0);
  join.size = size.value_or(1);
  if (!rank && join.size > 1) {
    refuse("the size is {} ({}) but no rank is given: set CONVOKE_RANK{}", join.size, size_source,
           size_source == "WORLD_SIZE" ? " or RANK" : "");
  }
  if (join.rank >= join.size) {
    refuse("the rank is {} ({}), but it must be less than the size, {} ({})", join.rank,
           rank_source, join.size, size_source);
  }
  if (join.size == 1 && !draft.size) check_nothing_hints_at_more(environment);
}

}  // namespace

void place_in_job(const Environment& environment, SettingsDraft& draft) {
  JoinOptions& join = draft.join;
  std::optional<Launcher> launcher = launcher_for(environment, draft);
  set_rank_and_size(environment, launcher, draft);
  if (launcher && (!draft.rank || !draft.size)) join.launch.launcher = launcher->name;

  // What the launcher knows of its own job says nothing about a group of another size.
  if (launcher && !launcher->size_variable.empty() &&
      environment.number(launcher->size_variable) != join.size) {
    launcher.reset();
  }
  // A launcher that gives no size may have more ranks elsewhere, so it is trusted only if it
  // numbered this group's ranks.
  if (launcher && launcher->size_variable.empty() && draft.rank) launcher.reset();
  // Ranks that the user numbers may come from several of the launcher's jobs, on purpose.
  join.job = draft.given_job.empty() && launcher && !draft.rank ? launcher->job : draft.given_job;
  try {
    if (!join.store) imply_store(environment, launcher, join);
  } catch (const Error&) {
    if (join.size > 1) throw;  // a group of one is not stopped by another program's variables
  }
  if (!join.store && join.size > 1) refuse_without_store(environment, join.size);
  const bool one_host = draft.local_size ? *draft.local_size == join.size
                                         : launcher && launcher->local_size == join.size;
  join.local = one_host || !join.store || join.store->implies_one_host();
}

}  // namespace convoke
