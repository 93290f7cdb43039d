// Making communicators and stores, and ending them in any order.
#include <netinet/in.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "support.hpp"

namespace convoke::test {
namespace {

// A caller's store, which never waits for a key.
struct MapStore {
  convoke_store* create() {
    convoke_store_callbacks callbacks = CONVOKE_STORE_CALLBACKS_INIT;
    callbacks.context = this;
    callbacks.set = set;
    callbacks.get = get;
    callbacks.release = [](void* context) { ++static_cast<MapStore*>(context)->releases; };
    convoke_store* store = nullptr;
    ok(convoke_store_create_custom(&callbacks, &store));
    return store;
  }

  static convoke_status set(void* context, const char* key, const void* value, size_t size) {
    auto* self = static_cast<MapStore*>(context);
    const std::lock_guard lock(self->mutex);
    self->values[key].assign(static_cast<const char*>(value), size);
    return self->broken ? CONVOKE_ERROR_SYSTEM : CONVOKE_OK;
  }

  static convoke_status get(void* context, const char* key, int64_t, void* value, size_t capacity,
                            size_t* size) {
    auto* self = static_cast<MapStore*>(context);
    const std::lock_guard lock(self->mutex);
    const auto found = self->values.find(key);
    if (self->broken) return CONVOKE_ERROR_SYSTEM;
    if (found == self->values.end()) return CONVOKE_PENDING;
    *size = found->second.size();
    if (*size <= capacity) found->second.copy(static_cast<char*>(value), *size);
    return CONVOKE_OK;
  }

  std::mutex mutex;
  std::map<std::string, std::string> values;
  std::atomic<int> releases = 0;
  bool broken = false;
};

TEST_CASE("without a config or a launcher, a rank is alone") {
  Ranks alone = Ranks::empty(1);
  ok(convoke_comm_create(nullptr, &alone[0]));
  CHECK(convoke_comm_rank(alone[0]) == 0);
  CHECK(convoke_comm_size(alone[0]) == 1);
  alone.prove_usable();
}

TEST_CASE("a communicator is of no use until its creation ends, but can be given up") {
  const std::string url = fresh_store();
  const Settings settings = {{"store", url.c_str()}};
  Ranks ranks = Ranks::empty(2);
  Request creation;
  ok(create_rank(0, 2, settings, &ranks[0], &creation.handle));
  CHECK(convoke_request_wait(creation.handle, 10) == CONVOKE_PENDING);
  CHECK(convoke_comm_rank(ranks[0]) == -1);
  CHECK(convoke_comm_size(ranks[0]) == -1);
  CHECK(result_of(ranks[0]).status == CONVOKE_PENDING);
  check_invalid(convoke_barrier(ranks[0], nullptr), "creat");

  SECTION("the other rank arrives") {
    ok(create_rank(1, 2, settings, &ranks[1]));
    ok(creation.wait());
    CHECK(result_of(ranks[0]).status == CONVOKE_OK);
    ranks.prove_usable();
  }
  SECTION("it is aborted") {
    ok(convoke_comm_abort(ranks[0]));
    CHECK(creation.wait().status == CONVOKE_ERROR_ABORTED);
  }
  SECTION("it is destroyed") {
    ranks.destroy(0);
    CHECK(creation.wait().status == CONVOKE_ERROR_ABORTED);
  }
}

TEST_CASE("a store can be used again at once") {
  convoke_store* store = nullptr;
  ok(convoke_store_create(fresh_store().c_str(), &store));
  for (const int size : {3, 2, 3}) {
    CHECK_NOTHROW(Ranks(size, {}, Driver::thread_each, store).prove_usable());
  }
  ok(convoke_store_destroy(store));
}

TEST_CASE("ranks meet through the caller's store, which is released once") {
  MapStore map;
  convoke_store* store = map.create();
  const Driver driver = GENERATE(Driver::one_thread, Driver::thread_each);
  for (const int size : {4, 3}) Ranks(size, {}, driver, store).prove_usable();
  CHECK(map.releases == 0);
  ok(convoke_store_destroy(store));
  eventually([&] { return map.releases > 0; });
  CHECK(map.releases == 1);
  CHECK(!map.values.empty());
}

TEST_CASE("a creation outlives its store's handle") {
  MapStore map;
  convoke_store* store = map.create();
  {
    Ranks ranks = Ranks::empty(2);
    std::vector<Request> creations(2);
    for (int rank = 0; rank < 2; ++rank) {
      ok(create_rank(rank, 2, {}, &ranks[rank], &creations[rank].handle, store));
    }
    ok(convoke_store_destroy(store));
    for (const Request& creation : creations) CHECK(creation.wait().status == CONVOKE_OK);
    ranks.prove_usable();
  }
  eventually([&] { return map.releases == 1; });
}

TEST_CASE("a store that fails, fails the creation") {
  const int rank = GENERATE(0, 1);
  MapStore map{.broken = true};
  convoke_store* store = map.create();
  convoke_comm* comm = nullptr;
  check_error(result_of(create_rank(rank, 2, {}, &comm, nullptr, store)), CONVOKE_ERROR_SYSTEM,
              "store");
  CHECK(comm == nullptr);
  ok(convoke_store_destroy(store));
  eventually([&] { return map.releases == 1; });
}

TEST_CASE("a split orders each part by key, and then by rank") {
  const Driver driver = GENERATE(Driver::one_thread, Driver::thread_each);
  Ranks ranks(6, {}, driver);
  const int colors[] = {7, 0, 7, CONVOKE_NO_COLOR, 7, 0};
  const int keys[] = {1, 5, -3, 0, 1, 4};
  Ranks sevens = Ranks::empty(3);
  Ranks zeros = Ranks::empty(2);
  convoke_comm* none = ranks[3];
  convoke_comm** const parts[] = {&sevens[1], &zeros[1], &sevens[0], &none, &sevens[2], &zeros[0]};
  ranks.succeed([&](int rank, auto* options) {
    return convoke_comm_split(ranks[rank], colors[rank], keys[rank], options, parts[rank]);
  });
  CHECK(none == nullptr);
  for (Ranks* part : {&sevens, &zeros}) {
    for (int rank = 0; rank < part->size(); ++rank) {
      CHECK(convoke_comm_rank((*part)[rank]) == rank);
      CHECK(convoke_comm_size((*part)[rank]) == part->size());
    }
    part->prove_usable();
  }
}

TEST_CASE("a subgroup's members wait for nobody, and meet by tag and by turn") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  const int members[] = {2, 0};
  const auto join = [&](Ranks& group, int rank, uint64_t tag) {
    ok(convoke_comm_subgroup(ranks[members[rank]], members, 2, tag, nullptr, &group[rank]));
  };
  Ranks first = Ranks::empty(2);
  Ranks second = Ranks::empty(2);
  Ranks tagged = Ranks::empty(2);
  join(first, 0, 0);
  join(second, 0, 0);
  join(tagged, 0, 1);
  join(tagged, 1, 1);
  join(first, 1, 0);
  join(second, 1, 0);
  for (Ranks* group : {&second, &tagged, &first}) CHECK_NOTHROW(group->prove_usable());
}

TEST_CASE("an abort is on its way before the rank that aborts can see it") {
  // The log hears of a failure at that moment, and holds the aborting thread there.
  struct Witness {
    std::thread::id aborter = std::this_thread::get_id();
    convoke_comm* peer = nullptr;
    bool peer_knew = false;
  } witness;
  const auto await_peer = [](void* context, convoke_log_level, const char*) {
    auto* self = static_cast<Witness*>(context);
    if (std::this_thread::get_id() != self->aborter) return;
    for (int tries = 0; tries < 300 && !self->peer_knew; ++tries) {
      linger();
      self->peer_knew = result_of(self->peer).status == CONVOKE_ERROR_ABORTED;
    }
  };
  Ranks ranks(2);
  witness.peer = ranks[1];
  ok(convoke_set_log_callback(await_peer, &witness, CONVOKE_LOG_INFO));
  ok(convoke_comm_abort(ranks[0]));
  ok(convoke_set_log_callback(nullptr, nullptr, CONVOKE_LOG_INFO));
  CHECK(witness.peer_knew);
}

TEST_CASE("a subgroup can be made although its parent has failed") {
  Ranks ranks(3);
  const int members[] = {0, 1};
  Ranks pair = Ranks::empty(2);
  ok(convoke_comm_subgroup(ranks[0], members, 2, 0, nullptr, &pair[0]));
  ok(convoke_comm_abort(ranks[1]));
  ok(convoke_comm_subgroup(ranks[1], members, 2, 0, nullptr, &pair[1]));
  CHECK_NOTHROW(pair.prove_usable());
}

TEST_CASE("a job on one host grows through a store that names a host") {
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(::bind(socket, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  ::close(socket);
  // This passes for a host's name, and resolves to 127.0.0.2.
  const std::string url = "tcp://127.2:" + std::to_string(ntohs(address.sin_port));
  convoke_store* store = nullptr;
  ok(convoke_store_create(url.c_str(), &store));

  const Settings settings = {{"interfaces", "lo"}};
  Ranks alone(1, settings);
  Ranks grown = Ranks::empty(2);
  Request grow;
  ok(convoke_comm_grow(alone[0], 2, store, &grow.options, &grown[0]));
  Request creation;
  ok(create_rank(1, 2, settings, &grown[1], &creation.handle, store));
  ok(convoke_store_destroy(store));
  REQUIRE(convoke_request_wait(creation.handle, 20'000) == CONVOKE_OK);
  ok(grow.wait());
  grown.prove_usable();
}

TEST_CASE("a shrink that was aborted can be called again") {
  Ranks ranks(2);
  Ranks unborn = Ranks::empty(1);
  Request shrink;
  ok(convoke_comm_shrink(ranks[0], nullptr, 0, &shrink.options, &unborn[0]));
  ok(convoke_comm_abort(ranks[0]));
  CHECK(shrink.wait().status == CONVOKE_ERROR_ABORTED);
  Ranks survivors = Ranks::empty(2);
  Request again;
  ok(convoke_comm_shrink(ranks[0], nullptr, 0, &again.options, &survivors[0]));
  ok(convoke_comm_shrink(ranks[1], nullptr, 0, nullptr, &survivors[1]));
  ok(again.wait());
  survivors.prove_usable();
}

TEST_CASE("a parent may be destroyed before its children have been used") {
  ON_EACH_TRANSPORT(transport);
  std::optional<Ranks> parent(Ranks(4, {{"transports", transport}}));
  std::optional<Ranks> child(parent->subgroup({3, 1, 2}));
  parent.reset();
  child->prove_usable();
  Ranks grandchild = child->subgroup({2, 0});
  child.reset();
  CHECK_NOTHROW(grandchild.prove_usable());
}

TEST_CASE("a rank may destroy its communicator as soon as its own last call has ended") {
  ON_EACH_TRANSPORT(transport);
  const size_t count = GENERATE(1, 100'003);
  Random random(1);
  for (const Operation operation : {Operation::broadcast, Operation::gather, Operation::allreduce,
                                    Operation::scan, Operation::alltoall}) {
    Ranks ranks(3, {{"transports", transport}});
    Collective last({operation, count}, 3, random);
    const int slow = operation == Operation::gather ? 0 : 2;
    CHECK_NOTHROW(in_threads(3, [&](int rank) {
      if (rank == slow) linger();
      ok(last.issue(ranks[rank], nullptr));
      ranks.destroy(rank);
      last.verify(rank);
    }));
  }
}

TEST_CASE("a message that was sent outlives its sender") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  int32_t value = 42;
  ok(convoke_send(ranks[0], &value, 1, CONVOKE_INT32, 1, 0, nullptr));
  ranks.destroy(0);
  linger();
  value = 0;
  ok(convoke_recv(ranks[1], &value, 1, CONVOKE_INT32, 0, 0, nullptr, nullptr));
  CHECK(value == 42);
}

TEST_CASE("different communicators run concurrently") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}}, Driver::thread_each);
  CHECK_NOTHROW(in_threads(3, [&](int tag) {
    Random random(tag);
    Ranks group = ranks.subgroup(random.permutation(3), tag);
    for (const Operation operation : all_collectives()) {
      Collective({operation, 5003}, 3, random).run(group);
    }
  }));
}

}  // namespace
}  // namespace convoke::test
