#include "rehearsal.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "base/error.hpp"
#include "network/listeners.hpp"
#include "rendezvous/secret.hpp"
#include "rendezvous/stores/address.hpp"
#include "topology/cluster_file.hpp"
#include "transports/transports.hpp"

namespace convoke::tool {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

void check_folder(const fs::path& folder, std::string_view purpose) {
  if (::access((folder / ".").c_str(), W_OK | X_OK) != 0) fail_with_errno(purpose);
}

void check_store(const Settings& settings) {
  const StoreAddress& store = *settings.join.store;
  if (store.kind != StoreAddress::Kind::file) return;
  fs::path folder = store.path;
  while (!is_present(folder) && folder.has_relative_path()) folder = folder.parent_path();
  check_folder(folder, "write to the store's folder " + store.path);
}

void check_transports(const Settings& settings) {
  usable_transports(settings.join.transports, settings.transports_named, settings.rdma,
                    settings.join.encryption);
}

void check_interfaces(const Settings& settings) {
  network::select_addresses(network::list_interfaces(), settings.join.interfaces);
}

void check_ports(const Settings& settings) {
  network::Listeners::open({.local = true, .ports = settings.join.ports},
                           network::list_interfaces());
}

void check_advertised(const Settings& settings) {
  network::own_addresses({}, {}, settings.join, {}, {});
}

void check_secret_file(const Settings& settings) { chosen_secret(settings.join); }

void check_cluster_file(const Settings& settings) {
  if (settings.topology_file.empty()) return;
  const ClusterFile cluster = read_cluster_file(settings.topology_file);
  char host[HOST_NAME_MAX + 1] = {};
  ::gethostname(host, HOST_NAME_MAX);
  if (!cluster.hosts.empty() && !cluster.find_host(host)) {
    refuse("cluster file {} does not list this host, '{}'", settings.topology_file, host);
  }
}

void check_trace_file(const Settings& settings) {
  if (settings.trace_file.empty()) return;
  const fs::path file = settings.trace_file;
  const std::string purpose = "write a trace to " + settings.trace_file;
  if (!is_present(file)) return check_folder(file.parent_path(), purpose);
  if (fs::is_directory(file)) refuse("cannot {}: it is a folder", purpose);
  if (::access(file.c_str(), W_OK) != 0) fail_with_errno(purpose);
}

constexpr std::pair<std::string_view, void (*)(const Settings&)> kChecks[] = {
    {"CONVOKE_STORE", check_store},           {"CONVOKE_TRANSPORTS", check_transports},
    {"CONVOKE_INTERFACES", check_interfaces}, {"CONVOKE_PORTS", check_ports},
    {"CONVOKE_ADVERTISE", check_advertised},  {"CONVOKE_TOPOLOGY", check_cluster_file},
    {"CONVOKE_TRACE", check_trace_file},      {"CONVOKE_SECRET_FILE", check_secret_file}};

void check_on_this_host(std::vector<SettingReport>& reports) {
  const Settings settings = load_settings({.rank = 0, .size = 1});
  for (const auto& [name, check] : kChecks) {
    SettingReport& report = *std::ranges::find(reports, name, &SettingReport::name);
    try {
      if (!report.value.empty()) check(settings);
    } catch (...) {
      report.problem = current_error().message;
    }
  }
}

// Other stores than Convoke's own decide who gets in, unless the user has chosen a secret.
Secret secret_of(const JoinOptions& join) {
  using Kind = StoreAddress::Kind;
  const Kind kind = join.store ? join.store->kind : Kind::tcp;
  const bool is_convokes = kind == Kind::tcp || kind == Kind::local;
  return is_convokes ? chosen_or_own_secret(join, false) : chosen_secret(join);
}

}  // namespace

JobReport rehearse_job(std::vector<SettingReport>& settings) try {
  if (std::ranges::all_of(settings, &std::string::empty, &SettingReport::problem)) {
    check_on_this_host(settings);
  }
  const JoinOptions join = load_settings({}).join;
  const Secret secret = secret_of(join);
  return {.launcher = join.launch.launcher,
          .name = join.job,
          .rank = join.rank,
          .size = join.size,
          .size_source = join.launch.size_source,
          .store = join.store ? join.store->describe() : "",
          .has_secret = !secret.bytes.empty(),
          .secret_source = secret.origin};
} catch (const Error& error) {
  return {.problem = error.message};
}

}  // namespace convoke::tool
