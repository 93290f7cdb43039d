#include <cstdlib>
#include <fstream>

#include "algorithms/algorithm.hpp"
#include "base/log.hpp"
#include "base/name_filter.hpp"
#include "loading.hpp"

namespace convoke::test {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

Settings with(const std::string& name, const std::string& value) {
  return load_settings({}, {{{"CONVOKE_" + name, value}}});
}

TEST_CASE("with nothing set, a rank is a group of one with the documented defaults") {
  const Settings settings = load("CONVOKE_TIMEOUT= CONVOKE_RANK= CONVOKE_STORE=");
  CHECK(settings.join.rank == 0);
  CHECK(settings.join.size == 1);
  CHECK(!settings.join.store);
  CHECK(settings.join.transports.bits == TransportSet::all().bits);
  CHECK(!settings.log_level);
  CHECK(settings.join.authenticates);
  CHECK(settings.join.encryption == Encryption::automatic);
  for (const SettingReport& report : report_settings({})) {
    const Settings spelt_out = report.name.ends_with("TIMEOUT") || report.name.ends_with("EXACT")
                                   ? load(report.name + "=" + report.default_value)
                                   : settings;
    CHECK(spelt_out.join.timeout == settings.join.timeout);
    CHECK(spelt_out.join.peer_timeout == settings.join.peer_timeout);
    CHECK(spelt_out.exact == settings.exact);
  }
}

TEST_CASE("values ignore case and surrounding spaces where that is unambiguous") {
  CHECK(with("TIMEOUT", "30").join.timeout == 30s);
  CHECK(with("TIMEOUT", " 500 MS ").join.timeout == 500ms);
  CHECK(with("TIMEOUT", "1.5s").join.timeout == 1500ms);
  CHECK(with("TIMEOUT", "2h").join.timeout == 2h);
  CHECK(with("TIMEOUT", "None").join.timeout == kForever);
  CHECK(with("PEER_TIMEOUT", "3min").join.peer_timeout == 3min);
  CHECK(with("TRANSPORTS", "TCP, shm").join.transports.bits == 0b110);
  CHECK(with("TRANSPORTS", "verbs,tcp").join.transports.bits == 0b1100);
  CHECK(with("INTERFACES", "Eth*, ^eth2").join.interfaces ==
        std::vector<std::string>{"Eth*", "^eth2"});
  CHECK(with("PORTS", "50000 - 50007").join.ports.last == 50007);
  CHECK(with("PORTS", "80").join.ports.first == 80);
  CHECK(with("SECRET", " Mixed ").join.secret == " Mixed ");
  CHECK(!with("AUTHENTICATION", "Off").join.authenticates);
  CHECK(with("ENCRYPTION", " ALWAYS").join.encryption == Encryption::always);
  CHECK(with("ENCRYPTION", "0").join.encryption == Encryption::off);
  CHECK(with("EXACT", " On").exact);
  CHECK(!with("EXACT", "0").exact);
  CHECK(with("LOG", "WARNING").log_level == CONVOKE_LOG_WARNING);
  CHECK(with("TOPOLOGY", " /A b ").topology_file == "/A b");
  CHECK(with("TRACE", "t.json").trace_file == "t.json");
  CHECK(with("ALGORITHM", "AUTO").algorithm.empty());
  for (const std::string_view name : algorithm_names()) {
    CHECK(with("ALGORITHM", text(" {} ", name)).algorithm == name);
  }

  const auto advertised = with("ADVERTISE", "gate:80, fd00::1,[::2]:9").join.advertised;
  REQUIRE(advertised.size() == 3);
  CHECK((advertised[0].host == "gate" && advertised[0].port == 80));
  CHECK((advertised[1].host == "fd00::1" && advertised[1].port == 0));
  CHECK((advertised[2].host == "::2" && advertised[2].port == 9));
}

TEST_CASE("a time may be written as people write it") {
  const auto [value, meaning] = GENERATE(table<std::string, Duration>({
      {"30sec", 30s},
      {"5 minutes", 5min},
      {"1h30m", 90min},
      {"1 Hour 30 mins", 90min},
      {"00:30:00", 30min},
      {"1-12:00:00", 36h},
      {"0:00:01.5", 1500ms},
      {"2 days", 48h},
      {"1ms", 1ms},
      {".5s", 500ms},
      {"\"30s\"\r", 30s},
      {"never", kForever},
      {"''", 10min},
  }));
  CAPTURE(value);
  CHECK(with("TIMEOUT", value).join.timeout == meaning);
}

TEST_CASE("a list may have spaces, a trailing comma or quotes") {
  for (const char* list : {"shm tcp", "shm,tcp,", "'shm, tcp'", "shm;tcp\r"}) {
    CAPTURE(list);
    CHECK(with("TRANSPORTS", list).join.transports.bits == 0b110);
  }
  CHECK(with("TRANSPORTS", "^shm,tcp").join.transports.bits == (TransportSet::all().bits & ~0b110));
  CHECK(with("TRANSPORTS", "tcp").transports_named);
  CHECK(!with("TRANSPORTS", "^shm").transports_named);
  CHECK(with("INTERFACES", "eth[0,1] ib0,").join.interfaces == Strings{"eth[0,1]", "ib0"});
  CHECK(with("RDMA_DEVICES", "mlx5_0 mlx5_1:2,").rdma.devices == Strings{"mlx5_0", "mlx5_1:2"});
  CHECK(with("ADVERTISE", "a:1 [::1]:2,").join.advertised.size() == 2);
  CHECK(with("INTERFACES", "all").join.interfaces.empty());
}

TEST_CASE("an environment file's quotes are part of no value but the secret") {
  CHECK(with("SIZE", "\"1\"").join.size == 1);
  CHECK(with("EXACT", "'Y'").exact);
  CHECK(with("TRACE", "\"a b.json\"").trace_file == "a b.json");
  CHECK(with("TRACE", "none").trace_file.empty());
  CHECK(with("SECRET", "\"a\"").join.secret == "\"a\"");
  CHECK(load("RANK='1' WORLD_SIZE='2' MASTER_ADDR='a' MASTER_PORT='3'").join.store->describe() ==
        "tcp://a:3");
}

TEST_CASE("a store needs no scheme") {
  CHECK(with("STORE", "node-0:29500").join.store->describe() == "tcp://node-0:29500");
  CHECK(with("STORE", "[fd00::1]:80").join.store->describe() == "tcp://[fd00::1]:80");
  CHECK(with("STORE", "/shared/meet").join.store->describe() == "file:///shared/meet");
}

TEST_CASE("interfaces are listed as for NCCL") {
  const Strings present = {"lo", "docker0", "eth1", "eth10", "ens1f0", "ib0"};
  const auto chosen = [&](const std::string& list) {
    const Strings filter = with("INTERFACES", list).join.interfaces;
    std::string names;
    for (const std::string& name : present) {
      if (name_filter::allows(filter, name, present)) names += name + " ";
    }
    return names;
  };
  CHECK(chosen("^docker0,lo") == "eth1 eth10 ens1f0 ib0 ");
  CHECK(chosen("^docker,e*,^lo") == "ib0 ");
  CHECK(chosen("^=docker,lo") == "docker0 eth1 eth10 ens1f0 ib0 ");
  CHECK(chosen("eth,ens1") == "eth1 eth10 ens1f0 ");
  CHECK(chosen("eth1") == "eth1 ");
  CHECK(chosen("=ib0,eth") == "ib0 ");
  CHECK(chosen("eth*,^eth1") == "eth10 ");
  CHECK_THROWS_WITH(chosen("e*,^eth1,eth10"), contains("unclear whether eth10 is excluded"));
  CHECK_THROWS_WITH(chosen("^eth1,eth*"), contains("put eth* first"));
}

TEST_CASE("RDMA devices are listed as for NCCL") {
  const Strings devices = {"mlx5_1", "mlx5_10", "irdma0"};
  const auto allows = [&](const std::string& list, const std::string& place) {
    return name_filter::allows_port(with("RDMA_DEVICES", list).rdma.devices, place, devices);
  };
  CHECK((allows("mlx5", "mlx5_10:1") && !allows("mlx5", "irdma0:1")));
  CHECK((allows("=mlx5_1:2", "mlx5_1") && allows("=mlx5_1:2", "mlx5_1:2")));
  CHECK((!allows("=mlx5_1:2", "mlx5_1:1") && !allows("mlx5_1", "mlx5_10:1")));
  CHECK((!allows("^mlx5_1,irdma0", "irdma0") && allows("^mlx5_1,irdma0", "mlx5_10:1")));
  CHECK((allows("^mlx5_1:2", "mlx5_1") && !allows("^mlx5_1:2", "mlx5_1:2")));
}

TEST_CASE("a bad value names its setting and what that accepts, as does the report") {
  const std::string variable = GENERATE(
      "RANK=-1", "RANK=1x", "SIZE=0", "SIZE=65537", "SIZE=99999999999999999999", "STORE=host",
      "TIMEOUT=0", "TIMEOUT=-3", "TIMEOUT=soon", "TIMEOUT=5x", "TIMEOUT=nan", "TIMEOUT=inf",
      "TIMEOUT=1e3", "PEER_TIMEOUT=99999999999999999999h", "TRANSPORTS=udp", "TRANSPORTS=none",
      "TRANSPORTS=,", "TRANSPORTS=tcp,^tcp", "TIMEOUT=1h30", "TIMEOUT=30:00", "TIMEOUT=30m1h",
      "TIMEOUT=0:61:00", "TIMEOUT=1,5s", "STORE=redis:6379", "ADVERTISE=,", "INTERFACES=^",
      "INTERFACES=eth{0,1}", "INTERFACES=10.0.0.0/8", "PORTS=0", "PORTS=9-1", "PORTS=1-70000",
      "PORTS=1-2-3", "ADVERTISE=a:b", "ADVERTISE=[::1", "EXACT=2", "ALGORITHM=magic", "LOG=loud",
      "AUTHENTICATION=maybe", "ENCRYPTION=on", "RDMA_TRAFFIC_CLASS=256", "RDMA_SERVICE_LEVEL=16",
      "RDMA_GID_INDEX=-1", "RDMA_PARTITION=8001", "RDMA_PARTITION=0x8000", "RDMA_PARTITION=0x18001",
      "RDMA_PARTITION=0x", "RDMA_PARTITION=0x1g");
  CAPTURE(variable);
  const Environment environment = environment_of("CONVOKE_" + variable);
  int problems = 0;
  for (const SettingReport& report : report_settings(environment)) {
    if (report.problem.empty()) continue;
    ++problems;
    CHECK(environment.get(report.name) == report.value);
    CHECK_THAT(report.problem, contains(report.name) && contains(report.accepts));
    CHECK_THROWS_WITH(load_settings({}, environment), report.problem);
  }
  CHECK(problems == 1);
}

TEST_CASE("RDMA devices may have a port") {
  CHECK(with("RDMA_DEVICES", "mlx5_0, mlx5_1:2").rdma.devices ==
        std::vector<std::string>{"mlx5_0", "mlx5_1:2"});
  CHECK_THROWS_WITH(with("RDMA_DEVICES", "mlx5_0:0"), contains("CONVOKE_RDMA_DEVICES"));
}

TEST_CASE("the RDMA settings are taken as a fabric's administrator gives them") {
  const RdmaOptions usual = load("").rdma;
  CHECK((usual.traffic_class == 0 && usual.service_level == 0));
  CHECK((!usual.partition && !usual.gid_index));
  CHECK(with("RDMA_TRAFFIC_CLASS", "106").rdma.traffic_class == 106);
  CHECK(with("RDMA_SERVICE_LEVEL", "15").rdma.service_level == 15);
  CHECK(with("RDMA_PARTITION", "0X800a").rdma.partition == 0x800a);
  CHECK(load("", {.settings = {{"rdma_gid_index", "0"}}}).rdma.gid_index == 0);
}

TEST_CASE("a config wins over the environment, even a bad one") {
  const Settings settings = load(
      "CONVOKE_RANK=x CONVOKE_SIZE=x CONVOKE_STORE=x CONVOKE_TIMEOUT=x CONVOKE_SECRET=kept",
      {.rank = 0,
       .size = 3,
       .store = parse_store_url("file:///a"),
       .settings = {{"timeout", "1"}, {"Convoke_Timeout", "2"}, {"SIZE", "9"}, {"secret", ""}}});
  CHECK(settings.join.size == 3);
  CHECK(settings.join.store->path == "/a");
  CHECK(settings.join.timeout == 2s);
  CHECK(settings.join.secret == "kept");
  CHECK_THROWS_WITH(load("", {.rank = -1, .size = 2}), contains("CONVOKE_RANK is \"-1\""));
  CHECK_THROWS_WITH(load("", {.settings = {{"peer_timout", "1"}}}),
                    contains("peer_timout") && contains("nearest is CONVOKE_PEER_TIMEOUT"));
}

TEST_CASE("an unknown variable of the process gets one warning, with the nearest name") {
  std::string warnings;
  const auto keep = [](void* all, convoke_log_level, const char* line) {
    *static_cast<std::string*>(all) += line;
  };
  set_log_callback(keep, &warnings, CONVOKE_LOG_WARNING);
  ::setenv("CONVOKE_TRANSPORT", "tcp", 1);
  load_settings({.rank = 0, .size = 1});
  load_settings({.rank = 0, .size = 1});
  ::unsetenv("CONVOKE_TRANSPORT");
  set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING);
  CHECK(warnings ==
        "CONVOKE_TRANSPORT is no setting and is ignored: the nearest is CONVOKE_TRANSPORTS");
}

TEST_CASE("the report hides secrets") {
  const std::string store = GENERATE("redis://:hunter2@host", "redis://:hunter2@host:x");
  const auto reports =
      report_settings(environment_of("CONVOKE_SECRET=hunter2 CONVOKE_STORE=" + store));
  std::string shown;
  for (const SettingReport& report : reports) shown += report.value + report.problem;
  CHECK_THAT(shown, contains("redis://***@host") && contains("(hidden)") && !contains("hunter2"));
}

TEST_CASE("the settings page shows the table") {
  std::string rows;
  for (const SettingReport& report : report_settings({})) {
    // New algorithms need no change to the page.
    const std::string accepts = report.name == "CONVOKE_ALGORITHM"
                                    ? "auto, or a name that `convoke info` lists"
                                    : report.accepts;
    rows += text("| `{}` | {} | {} | {} |\n", report.name, report.meaning, accepts,
                 report.default_value);
  }
  std::string on_page;
  std::ifstream page(SETTINGS_PAGE);
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("| `CONVOKE_")) on_page += line + "\n";
  }
  INFO("the page's table should be:\n" << rows);
  CHECK((on_page == rows));
}

}  // namespace
}  // namespace convoke::test
