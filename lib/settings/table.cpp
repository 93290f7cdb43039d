#include "settings/table.hpp"

#include <filesystem>

#include "algorithms/algorithm.hpp"
#include "base/error.hpp"
#include "base/parse.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/values.hpp"

namespace convoke {
namespace {

using Text = std::string_view;
using Draft = SettingsDraft;

template <class Field, class Value>
bool assign(Field& field, std::optional<Value> value) {
  if (value) field = std::move(*value);
  return value.has_value();
}

bool assign_text(std::string& field, Text value) {
  field = value;
  return true;
}

bool assign_store(Text url, Draft& draft) {
  draft.join.store = parse_store_url(url);
  return true;
}

bool assign_transports(Text names, Draft& draft) {
  const auto choice = values::read_transports(names);
  if (!choice) return false;
  draft.join.transports = choice->allowed;
  draft.transports_named = choice->named;
  return true;
}

// The path is made absolute, since a grow reads the file again, perhaps from another folder.
bool assign_secret_file(Text value, Draft& draft) {
  const std::string path = values::read_path(value);
  if (path.empty()) return true;
  std::error_code no_current_folder;
  draft.join.secret_file = std::filesystem::current_path(no_current_folder) / path;
  draft.join.secret_file_is_named = true;
  return true;
}

constexpr Text kSwitchForms = "1, true, on or yes; 0, false, off or no";
constexpr Text kTimeoutForms =
    "a time of 1 ms or more, such as 30, 500ms, 5 minutes, 1h30m or 00:30:00; or none";

static_assert(kLargestJob == 65536, "the table states this limit");

constexpr Setting kSettings[] = {
    {.name = "CONVOKE_RANK",
     .meaning = "This rank's number",
     .accepts = "a number from 0 to 65535, less than the size",
     .default_value = "from the launcher",
     .apply = [](Text v,
                 Draft& d) { return assign(d.rank, parse::number(v, 0, kLargestJob - 1)); }},
    {.name = "CONVOKE_SIZE",
     .meaning = "The number of ranks",
     .accepts = "a number from 1 to 65536",
     .default_value = "from the launcher, else 1",
     .apply = [](Text v, Draft& d) { return assign(d.size, parse::number(v, 1, kLargestJob)); }},
    {.name = "CONVOKE_LOCAL_SIZE",
     .meaning = "The number of ranks on this host; if that is all, they listen only on loopback",
     .accepts = "a number from 1 to 65536",
     .default_value = "from the launcher",
     .apply = [](Text v,
                 Draft& d) { return assign(d.local_size, parse::number(v, 1, kLargestJob)); }},
    {.name = "CONVOKE_STORE",
     .meaning = "Where ranks meet",
     .accepts = kStoreUrlForms,
     .default_value = "from the launcher",
     .apply = assign_store,
     .privacy = Setting::Privacy::credentials},
    {.name = "CONVOKE_JOB",
     .meaning = "The job's name; ranks with different names never form one group",
     .accepts = "any text",
     .default_value = "from the launcher, if it numbers the ranks",
     .apply = [](Text v, Draft& d) { return assign_text(d.given_job, v); }},
    {.name = "CONVOKE_TRANSPORTS",
     .meaning = "The transports that may be used",
     .accepts = "a list of shm, verbs, fabric and tcp, such as shm,tcp or ^verbs",
     .default_value = "all that work",
     .apply = assign_transports},
    {.name = "CONVOKE_TIMEOUT",
     .meaning = "The deadline of every operation, start-up included",
     .accepts = kTimeoutForms,
     .default_value = "10min",
     .apply = [](Text v, Draft& d) { return assign(d.join.timeout, values::read_timeout(v)); }},
    {.name = "CONVOKE_PEER_TIMEOUT",
     .meaning = "The silence after which a peer counts as lost",
     .accepts = kTimeoutForms,
     .default_value = "60s",
     .apply = [](Text v,
                 Draft& d) { return assign(d.join.peer_timeout, values::read_timeout(v)); }},
    {.name = "CONVOKE_INTERFACES",
     .meaning = "The network interfaces that TCP may use",
     .accepts =
         "a list of names, prefixes or shell patterns, such as ib0, ^docker,lo or eth*,^eth2",
     .default_value = "all",
     .apply = [](Text v,
                 Draft& d) { return assign(d.join.interfaces, values::read_interfaces(v)); }},
    {.name = "CONVOKE_RDMA_DEVICES",
     .meaning = "The RDMA devices that may be used",
     .accepts = "a list of device or device:port, such as mlx5_0,mlx5_1:2 or ^mlx5_2",
     .default_value = "all that work",
     .apply = [](Text v, Draft& d) { return assign(d.rdma.devices, values::read_devices(v)); }},
    {.name = "CONVOKE_RDMA_TRAFFIC_CLASS",
     .meaning = "The traffic class of verbs packets; on RoCE, 4 times the DSCP plus the ECN bits",
     .accepts = "a number from 0 to 255",
     .default_value = "0",
     .apply = [](Text v,
                 Draft& d) { return assign(d.rdma.traffic_class, parse::number(v, 0, 255)); }},
    {.name = "CONVOKE_RDMA_SERVICE_LEVEL",
     .meaning = "The service level of verbs packets",
     .accepts = "a number from 0 to 15",
     .default_value = "0",
     .apply = [](Text v,
                 Draft& d) { return assign(d.rdma.service_level, parse::number(v, 0, 15)); }},
    {.name = "CONVOKE_RDMA_PARTITION",
     .meaning = "The InfiniBand partition that verbs uses",
     .accepts = "a partition key in hexadecimal, such as 0x8001",
     .default_value = "the port's first",
     .apply = [](Text v, Draft& d) { return assign(d.rdma.partition, values::read_partition(v)); }},
    {.name = "CONVOKE_RDMA_GID_INDEX",
     .meaning = "The entry of each port's GID table that verbs uses",
     .accepts = "a number from 0 to 255",
     .default_value = "the port's best",
     .apply = [](Text v, Draft& d) { return assign(d.rdma.gid_index, parse::number(v, 0, 255)); }},
    {.name = "CONVOKE_PORTS",
     .meaning = "The ports that ranks may listen on",
     .accepts = "a port from 1 to 65535, or a range such as 50000-50007",
     .default_value = "any free port",
     .apply = [](Text v, Draft& d) { return assign(d.join.ports, values::read_ports(v)); }},
    {.name = "CONVOKE_ADVERTISE",
     .meaning = "Where peers should dial this rank, as behind NAT",
     .accepts = "a list of host, host:port or [v6]:port",
     .default_value = "this host's addresses",
     .apply = [](Text v,
                 Draft& d) { return assign(d.join.advertised, values::read_addresses(v)); }},
    {.name = "CONVOKE_SECRET",
     .meaning = "The secret with which the job's ranks authenticate each other",
     .accepts = "any text, taken exactly as it is",
     .default_value = "from the secret file",
     .apply = [](Text v, Draft& d) { return assign_text(d.join.secret, v); },
     .privacy = Setting::Privacy::secret},
    {.name = "CONVOKE_SECRET_FILE",
     .meaning = "A file that holds the secret",
     .accepts = "a path",
     .default_value = "convoke/secret under XDG_CONFIG_HOME, else under ~/.config",
     .apply = assign_secret_file},
    {.name = "CONVOKE_AUTHENTICATION",
     .meaning = "Whether ranks must prove who they are; off lets in whoever reaches the store",
     .accepts = kSwitchForms,
     .default_value = "on",
     .apply = [](Text v,
                 Draft& d) { return assign(d.join.authenticates, values::read_switch(v)); }},
    {.name = "CONVOKE_ENCRYPTION",
     .meaning = "Whether TCP between hosts hides the payload; always also leaves RDMA unused",
     .accepts = "auto, always or off",
     .default_value = "auto",
     .apply = [](Text v,
                 Draft& d) { return assign(d.join.encryption, values::read_encryption(v)); }},
    {.name = "CONVOKE_EXACT",
     .meaning = "Reduces in rank order, so that results do not depend on size or placement",
     .accepts = kSwitchForms,
     .default_value = "0",
     .apply = [](Text v, Draft& d) { return assign(d.exact, values::read_switch(v)); }},
    {.name = "CONVOKE_ALGORITHM",
     .meaning = "The algorithm for every call that it can serve",
     .accepts = "auto",
     .default_value = "auto",
     .apply = [](Text v, Draft& d) { return assign(d.algorithm, values::read_algorithm(v)); },
     .choices = algorithm_names},
    {.name = "CONVOKE_TOPOLOGY",
     .meaning = "A file that describes the cluster",
     .accepts = "a path",
     .default_value = "none",
     .apply = [](Text v, Draft& d) { return assign_text(d.topology_file, values::read_path(v)); }},
    {.name = "CONVOKE_REPLACE_GLOO",
     .meaning = "Serves programs that ask PyTorch or JAX for Gloo",
     .accepts = kSwitchForms,
     .default_value = "0",
     // The Python package acts on it, before the library is loaded.
     .apply = [](Text v, Draft& /*draft*/) { return values::read_switch(v).has_value(); }},
    {.name = "CONVOKE_LOG",
     .meaning = "How much is written to stderr",
     .accepts = "off, error, warning, info or debug",
     .default_value = "warning",
     .apply = [](Text v, Draft& d) { return assign(d.log_level, values::read_log_level(v)); }},
    {.name = "CONVOKE_TRACE",
     .meaning = "A file to write a trace to",
     .accepts = "a path",
     .default_value = "none",
     .apply = [](Text v, Draft& d) { return assign_text(d.trace_file, values::read_path(v)); }},
};

}  // namespace

std::span<const Setting> all_settings() { return kSettings; }

}  // namespace convoke
