// What collectives give: for every operation, type and operator, and in `exact` mode.
#include <array>
#include <cfenv>

#include "algorithms/algorithm.hpp"
#include "support.hpp"

namespace convoke::test {
namespace {

constexpr convoke_dtype kFloatingTypes[] = {
    CONVOKE_FLOAT8_E4M3, CONVOKE_FLOAT8_E5M2, CONVOKE_FLOAT16,   CONVOKE_BFLOAT16,
    CONVOKE_FLOAT32,     CONVOKE_FLOAT64,     CONVOKE_COMPLEX64, CONVOKE_COMPLEX128};

// The default choice, then each algorithm.
std::vector<std::string> algorithm_settings() {
  std::vector<std::string> names = {"auto"};
  for (const std::string_view name : algorithm_names()) names.emplace_back(name);
  return names;
}

std::vector<Bytes> sums_of(Ranks& ranks, std::vector<Bytes> buffers, convoke_dtype dtype) {
  ranks.succeed([&](int rank, const convoke_options* options) {
    Bytes& own = buffers[rank];
    return convoke_allreduce(ranks[rank], own.data(), own.data(),
                             own.size() / convoke_dtype_size(dtype), dtype, CONVOKE_SUM, options);
  });
  return buffers;
}

TEST_CASE("four ranks in one process run every collective, driven by one thread and by four") {
  ON_EACH_TRANSPORT(transport);
  const Driver driver = GENERATE(Driver::one_thread, Driver::thread_each);
  CAPTURE(driver);
  Ranks ranks(4, {{"transports", transport}}, driver);
  Random random(1);
  for (const Operation operation : all_collectives()) {
    for (const size_t count : {0, 1, 3, 1009, 70001}) {
      for (const bool in_place : {false, true}) {
        const int root = static_cast<int>(random.below(4));
        const Arguments arguments{operation, count, CONVOKE_INT32, CONVOKE_SUM, root, in_place};
        CHECK_NOTHROW(Collective(arguments, 4, random).run(ranks));
      }
    }
  }
}

TEST_CASE("a barrier holds every rank until the last has called it") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(5, {{"transports", transport}});
  const int last = GENERATE(0, 3);
  std::vector<Request> requests(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank != last) ok(convoke_barrier(ranks[rank], &requests[rank].options));
  }
  linger();
  for (const Request& request : requests) {
    if (request.handle != nullptr) CHECK(convoke_request_test(request.handle) == CONVOKE_PENDING);
  }
  ok(convoke_barrier(ranks[last], &requests[last].options));
  for (const Request& request : requests) CHECK(request.wait().status == CONVOKE_OK);
}

TEST_CASE("every type works with every operator that it has") {
  const int size = GENERATE(1, 2, 5);
  Ranks ranks(size);
  Random random(2);
  for (const convoke_dtype dtype : all_types()) {
    for (const convoke_op op : all_operators()) {
      if (!has_operator(dtype, op)) continue;
      for (const Operation operation : all_reductions()) {
        const size_t count = operation == Operation::allreduce ? 9001 : 131;
        const Arguments arguments{operation, count, dtype, op, size - 1, random.one_in(2)};
        CHECK_NOTHROW(Collective(arguments, size, random).run(ranks));
      }
    }
  }
}

TEST_CASE("every type is moved bit for bit") {
  Ranks ranks(3);
  Random random(3);
  for (const convoke_dtype dtype : all_types()) {
    for (const Operation operation : all_collectives()) {
      CHECK_NOTHROW(Collective({operation, 37, dtype}, 3, random).run(ranks));
    }
  }
}

TEST_CASE("exact mode gives the left fold, whatever the size, transport and algorithm") {
  ON_EACH_TRANSPORT(transport);
  const std::string algorithm = GENERATE(from_range(algorithm_settings()));
  CAPTURE(algorithm);
  Ranks ranks(5, {{"transports", transport}, {"exact", "1"}, {"algorithm", algorithm.c_str()}});
  Random random(std::hash<std::string>()(algorithm + transport));
  for (const Operation operation : all_reductions()) {
    const auto check = [&](size_t count, convoke_dtype dtype, convoke_op op) {
      const Arguments arguments{.operation = operation,
                                .count = count,
                                .dtype = dtype,
                                .op = op,
                                .root = 3,
                                .in_place = random.one_in(2),
                                .rounding = true};
      CHECK_NOTHROW(Collective(arguments, 5, random).run(ranks));
    };
    for (const convoke_dtype dtype : kFloatingTypes) {
      check(random.below(300), dtype,
            random.pick(std::array{CONVOKE_SUM, CONVOKE_PROD, CONVOKE_AVG}));
    }
    check(operation == Operation::allreduce ? 100'003 : 20'011, CONVOKE_FLOAT32, CONVOKE_SUM);
  }
}

TEST_CASE("one call can ask for exact mode") {
  Ranks ranks(7, {{"transports", "tcp"}, {"algorithm", "ring"}});
  Random random(4);
  const Arguments arguments{
      .count = 50'021, .dtype = CONVOKE_BFLOAT16, .rounding = true, .flags = CONVOKE_OPTION_EXACT};
  CHECK_NOTHROW(Collective(arguments, 7, random).run(ranks));
}

TEST_CASE("every rank gets the same bits from an allreduce, and a rerun gets them again") {
  const std::string algorithm = GENERATE(from_range(algorithm_settings()));
  CAPTURE(algorithm);
  const Settings settings = {{"algorithm", algorithm.c_str()}};
  Ranks ranks(6, settings);
  Ranks rerun(6, settings);
  Random random(5);
  for (const convoke_dtype dtype : {CONVOKE_FLOAT16, CONVOKE_FLOAT32}) {
    for (const size_t count : {67, 50'021}) {
      CAPTURE(dtype, count);
      std::vector<Bytes> inputs(6);
      for (Bytes& input : inputs) input = rounding_elements(random, dtype, count);
      const std::vector<Bytes> sums = sums_of(ranks, inputs, dtype);
      CHECK((sums == std::vector(6, sums[0])));
      CHECK((sums_of(rerun, inputs, dtype) == sums));
    }
  }
}

TEST_CASE("the caller's rounding mode has no effect, and is kept") {
  Ranks ranks(3, {{"exact", "1"}});
  Random random(6);
  for (const convoke_dtype dtype : kFloatingTypes) {
    Collective sum({.count = 1009, .dtype = dtype, .op = CONVOKE_AVG, .rounding = true}, 3, random);
    CHECK_NOTHROW(in_threads(3, [&](int rank) {
      std::fesetround(FE_UPWARD);
      ok(sum.issue(ranks[rank], nullptr));
      expect(std::fegetround() == FE_UPWARD, "the rounding mode changed");
      sum.verify(rank);
    }));
  }
}

}  // namespace
}  // namespace convoke::test
