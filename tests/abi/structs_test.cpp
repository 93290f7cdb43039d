// The rules for structs, settings and handles.
#include <cstddef>
#include <cstring>

#include "support.hpp"

namespace convoke::test {
namespace {

// A struct as a later header might declare it.
template <class Struct>
struct Longer {
  explicit Longer(Struct start) : known(start) { known.struct_size = sizeof *this; }

  Struct known;
  uint64_t unknown = 0;
};

// The first bytes of a struct, as an earlier header might declare it, with rubbish after them.
template <class Struct>
Struct shortened(Struct whole, size_t size) {
  whole.struct_size = static_cast<uint32_t>(size);
  std::memset(reinterpret_cast<char*>(&whole) + size, 0x5a, sizeof whole - size);
  return whole;
}

convoke_status create_and_destroy(const convoke_comm_config& config) {
  auto* comm = reinterpret_cast<convoke_comm*>(alignof(std::max_align_t));
  const convoke_status status = convoke_comm_create(&config, &comm);
  REQUIRE((comm != nullptr) == (status == CONVOKE_OK));
  ok(convoke_comm_destroy(comm));
  return status;
}

convoke_status create_with(const char* name, const char* value) {
  const convoke_setting setting{name, value};
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.settings = &setting;
  config.setting_count = 1;
  return create_and_destroy(config);
}

TEST_CASE("a longer struct is taken if its unknown bytes are zero") {
  Ranks alone(1);
  Longer<convoke_options> options(CONVOKE_OPTIONS_INIT);
  Longer<convoke_comm_config> config(CONVOKE_COMM_CONFIG_INIT);
  CHECK(convoke_barrier(alone[0], &options.known) == CONVOKE_OK);
  CHECK(create_and_destroy(config.known) == CONVOKE_OK);
  options.unknown = config.unknown = uint64_t{1} << 63;
  check_invalid(convoke_barrier(alone[0], &options.known), "options sets unknown fields");
  check_invalid(create_and_destroy(config.known), "config sets unknown fields");
}

TEST_CASE("a shorter struct is read and written only as far as it goes") {
  Ranks alone(1);
  const auto options =
      shortened<convoke_options>(CONVOKE_OPTIONS_INIT, offsetof(convoke_options, timeout_ms));
  CHECK(convoke_barrier(alone[0], &options) == CONVOKE_OK);
  CHECK(create_and_destroy(shortened<convoke_comm_config>(
            CONVOKE_COMM_CONFIG_INIT, offsetof(convoke_comm_config, store))) == CONVOKE_OK);

  auto info =
      shortened<convoke_peer_info>(CONVOKE_PEER_INFO_INIT, offsetof(convoke_peer_info, pid));
  info.host = -1;
  ok(convoke_comm_peer_info(alone[0], 0, &info));
  CHECK(info.struct_size == offsetof(convoke_peer_info, pid));
  CHECK(info.host == 0);
  CHECK(info.pid == 0x5a5a5a5a);

  auto envelope =
      shortened<convoke_envelope>(CONVOKE_ENVELOPE_INIT, offsetof(convoke_envelope, count));
  // Every version's envelope has all of these fields.
  check_invalid(convoke_recv(alone[0], nullptr, 0, CONVOKE_INT8, 0, 0, &envelope, nullptr),
                "struct_size");
  CHECK(envelope.count == 0x5a5a5a5a5a5a5a5a);
}

TEST_CASE("a struct without its size, or with an unknown flag, is refused") {
  Ranks alone(1);
  const convoke_options options{};
  convoke_outcome outcome{};
  check_invalid(convoke_barrier(alone[0], &options), "struct_size");
  check_invalid(convoke_comm_outcome(alone[0], &outcome), "struct_size");
  check_invalid(create_and_destroy({}), "struct_size");

  constexpr uint32_t kUnknown = 1U << 31;
  convoke_store* store = nullptr;
  convoke_store_callbacks callbacks{sizeof callbacks, kUnknown};
  convoke_envelope envelope{sizeof envelope, kUnknown};
  check_invalid(create_and_destroy({sizeof(convoke_comm_config), kUnknown}), "flag");
  check_invalid(convoke_store_create_custom(&callbacks, &store), "flag");
  ok(convoke_send(alone[0], nullptr, 0, CONVOKE_INT8, 0, 0, nullptr));
  check_invalid(convoke_recv(alone[0], nullptr, 0, CONVOKE_INT8, 0, 0, &envelope, nullptr), "flag");
}

TEST_CASE("a refused call leaves a null request") {
  Ranks alone(1);
  convoke_request* request = nullptr;
  const auto check_cleared = [&](auto call) {
    request = reinterpret_cast<convoke_request*>(&alone);
    CHECK(call() == CONVOKE_ERROR_INVALID_ARGUMENT);
    CHECK(request == nullptr);
  };
  const convoke_options good{sizeof good, 0, &request};
  const convoke_options bad{sizeof bad, 1U << 31, &request};
  const convoke_comm_config config{.struct_size = sizeof config, .request = &request};
  const int self = 0;
  check_cleared([&] { return convoke_broadcast(alone[0], nullptr, 1, CONVOKE_INT8, 0, &good); });
  check_cleared([&] { return convoke_barrier(nullptr, &good); });
  check_cleared([&] { return convoke_barrier(alone[0], &bad); });
  check_cleared([&] { return convoke_send(alone[0], nullptr, 0, CONVOKE_INT8, 0, 0, &bad); });
  check_cleared([&] { return convoke_comm_subgroup(alone[0], &self, 1, 0, &good, nullptr); });
  check_cleared([&] { return convoke_comm_create(&config, nullptr); });
}

TEST_CASE("a bad setting is named") {
  check_invalid(create_with("CONVOKE_TIMEOUT", "soon"), "CONVOKE_TIMEOUT");
  check_invalid(create_with("transports", "pigeon"), "CONVOKE_TRANSPORTS");
  check_invalid(create_with("Algorithm", "unheard_of"), "ring");
  check_invalid(create_with("timeuot", "1s"), "CONVOKE_TIMEOUT");
  check_invalid(create_with("timeout", nullptr), "null");
  check_invalid(create_with(nullptr, "1s"), "null");
  CHECK(create_with("Transports", " TCP, shm ") == CONVOKE_OK);
}

TEST_CASE("a bad rank, size or store is refused") {
  constexpr uint32_t kBytes = sizeof(convoke_comm_config);
  check_invalid(create_and_destroy({kBytes, CONVOKE_CONFIG_RANK, 2, 2}), "rank");
  check_invalid(create_and_destroy({kBytes, CONVOKE_CONFIG_RANK, -1, 2}), "CONVOKE_RANK");
  check_invalid(create_and_destroy({kBytes, CONVOKE_CONFIG_RANK, 0, -1}), "CONVOKE_SIZE");
  check_invalid(create_and_destroy({kBytes, CONVOKE_CONFIG_RANK, 1}), "size");
  check_invalid(create_and_destroy({kBytes, CONVOKE_CONFIG_RANK, 0, 2}), "CONVOKE_STORE");

  convoke_store* store = nullptr;
  const convoke_store_callbacks none = CONVOKE_STORE_CALLBACKS_INIT;
  check_invalid(convoke_store_create("pigeon://loft", &store), "tcp://");
  check_invalid(convoke_store_create(nullptr, &store), "null");
  check_invalid(convoke_store_create_custom(&none, &store), "set");
  CHECK(store == nullptr);
}

TEST_CASE("a null handle is refused, or ignored by the calls that free it") {
  check_invalid(convoke_comm_create(nullptr, nullptr), "null");
  check_invalid(convoke_barrier(nullptr, nullptr), "null");
  check_invalid(convoke_send(nullptr, nullptr, 0, CONVOKE_INT8, 0, 0, nullptr), "null");
  check_invalid(convoke_comm_abort(nullptr), "null");
  check_invalid(convoke_request_test(nullptr), "null");
  check_invalid(convoke_request_wait(nullptr, 0), "null");
  CHECK(convoke_comm_rank(nullptr) == -1);
  CHECK(convoke_comm_size(nullptr) == -1);
  CHECK(convoke_comm_destroy(nullptr) == CONVOKE_OK);
  CHECK(convoke_request_free(nullptr) == CONVOKE_OK);
  CHECK(convoke_store_destroy(nullptr) == CONVOKE_OK);
}

TEST_CASE("a query about what does not exist is refused") {
  Ranks alone(1);
  uint64_t value = 0;
  const auto read = [&](int counter, int peer, int transport) {
    return convoke_comm_counter(alone[0], static_cast<convoke_counter>(counter), peer,
                                static_cast<convoke_transport>(transport), &value);
  };
  check_invalid(read(99, 0, 0), "counter");
  check_invalid(read(CONVOKE_COUNTER_BYTES_SENT, 1, 0), "peer");
  check_invalid(read(CONVOKE_COUNTER_BYTES_SENT, 0, 99), "transport");
  convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
  check_invalid(convoke_comm_peer_info(alone[0], 1, &info), "rank");
  check_invalid(convoke_comm_peer_info(alone[0], 0, nullptr), "null");
}

}  // namespace
}  // namespace convoke::test
