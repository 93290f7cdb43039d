// Operators that the caller creates.
#include <algorithm>

#include "support.hpp"

namespace convoke::test {
namespace {

// x -> scale * x + shift, as one CONVOKE_UINT32. Composing these is associative, but the order
// shows.
struct Affine {
  uint16_t scale;
  uint16_t shift;
};

convoke_status compose(void*, const void* left, const void* right, void* out, size_t count,
                       convoke_dtype dtype) {
  for (size_t i = 0; i < count; ++i) {
    const Affine first = static_cast<const Affine*>(left)[i];
    const Affine second = static_cast<const Affine*>(right)[i];
    static_cast<Affine*>(out)[i] = {uint16_t(uint32_t{second.scale} * first.scale),
                                    uint16_t(uint32_t{second.scale} * first.shift + second.shift)};
  }
  return dtype == CONVOKE_UINT32 ? CONVOKE_OK : CONVOKE_ERROR_UNSUPPORTED;
}

// Adds the number at `context` at each step. It writes first, so an `out` that overlaps shows.
convoke_status add_with_toll(void* context, const void* left, const void* right, void* out,
                             size_t count, convoke_dtype) {
  auto* sums = static_cast<uint32_t*>(out);
  std::fill_n(sums, count, *static_cast<uint32_t*>(context));
  for (size_t i = 0; i < count; ++i) {
    sums[i] += static_cast<const uint32_t*>(left)[i] + static_cast<const uint32_t*>(right)[i];
  }
  return CONVOKE_OK;
}

convoke_status always_fail(void*, const void*, const void*, void*, size_t, convoke_dtype) {
  return CONVOKE_ERROR_SYSTEM;
}

CreatedOperator create(Ranks& ranks, convoke_reduce_fn function, void* context, bool commutes) {
  CreatedOperator created{std::vector<convoke_op>(ranks.size())};
  for (int rank = 0; rank < ranks.size(); ++rank) {
    // Ids are local, so they need not agree.
    for (int again = 0; again <= rank % 2; ++again) {
      ok(convoke_op_create(ranks[rank], function, context, commutes, &created.id_at_rank[rank]));
    }
  }
  created.reference = [=](const std::vector<Bytes>& inputs) {
    Bytes result = inputs[0];
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      const Bytes left = result;
      function(context, left.data(), inputs[rank].data(), result.data(),
               result.size() / sizeof(uint32_t), CONVOKE_UINT32);
    }
    return result;
  };
  return created;
}

void check_reductions(Ranks& ranks, const CreatedOperator& created, convoke_dtype dtype,
                      std::initializer_list<size_t> counts) {
  Random random(1);
  for (const Operation operation : all_reductions()) {
    for (const size_t count : counts) {
      const Arguments arguments{.operation = operation,
                                .count = count,
                                .dtype = dtype,
                                .root = ranks.size() / 2,
                                .in_place = random.one_in(2),
                                .created = &created};
      CHECK_NOTHROW(Collective(arguments, ranks.size(), random).run(ranks));
    }
  }
}

TEST_CASE("a callback reduces, in rank order unless it commutes") {
  ON_EACH_TRANSPORT(transport);
  const char* algorithm = GENERATE(as<const char*>(), "auto", "ring", "recursive_doubling");
  CAPTURE(algorithm);
  Ranks ranks(5, {{"transports", transport}, {"algorithm", algorithm}});
  uint32_t toll = 1000;
  check_reductions(ranks, create(ranks, add_with_toll, &toll, true), CONVOKE_UINT32, {3, 20'011});
  check_reductions(ranks, create(ranks, compose, nullptr, false), CONVOKE_UINT32, {3, 20'011});
}

TEST_CASE("a callback that fails takes the communicator with it") {
  Ranks ranks(3);
  Random random(1);
  CreatedOperator created = create(ranks, always_fail, nullptr, true);
  Collective sum({.count = 100, .dtype = CONVOKE_UINT32, .created = &created}, 3, random);
  const auto results =
      ranks.attempt([&](int rank, auto* options) { return sum.issue(ranks[rank], options); });
  for (int rank = 0; rank < 3; ++rank) {
    check_error(results[rank], CONVOKE_ERROR_SYSTEM, "operator");
    CHECK(result_of(ranks[rank]).status == CONVOKE_ERROR_SYSTEM);
  }
}

TEST_CASE("a pre-scaled sum multiplies each rank's input by that rank's factor") {
  const std::vector<int> factors = GENERATE(std::vector{2}, std::vector{2, -1, 1, -2});
  const char* algorithm = GENERATE(as<const char*>(), "auto", "ring");
  Ranks ranks(static_cast<int>(factors.size()), {{"algorithm", algorithm}});
  for (const convoke_dtype dtype : all_types()) {
    if (dtype == CONVOKE_BOOL) continue;
    CreatedOperator created{std::vector<convoke_op>(ranks.size())};
    for (int rank = 0; rank < ranks.size(); ++rank) {
      ok(convoke_op_create_prescaled_sum(ranks[rank], element_of(dtype, factors[rank]).data(),
                                         dtype, &created.id_at_rank[rank]));
    }
    created.reference = [&](std::vector<Bytes> inputs) {
      for (size_t rank = 0; rank < inputs.size(); ++rank) {
        const Bytes factor = element_of(dtype, factors[rank]);
        Bytes repeated(inputs[rank].size());
        for (size_t i = 0; i < repeated.size(); ++i) repeated[i] = factor[i % factor.size()];
        inputs[rank] = left_fold(dtype, CONVOKE_PROD, {inputs[rank], repeated});
      }
      return left_fold(dtype, CONVOKE_SUM, inputs);
    };
    check_reductions(ranks, created, dtype, {dtype == CONVOKE_FLOAT32 ? 70'001U : 67U});
  }
}

TEST_CASE("a destroyed operator serves the calls already made, and no more") {
  Ranks ranks(2);
  Random random(1);
  const CreatedOperator created = create(ranks, compose, nullptr, false);
  Collective call({.count = 100, .dtype = CONVOKE_UINT32, .created = &created}, 2, random);
  ranks.succeed([&](int rank, auto* options) {
    ok(call.issue(ranks[rank], options));
    return convoke_op_destroy(ranks[rank], created.id_at_rank[rank]);
  });
  for (int rank = 0; rank < 2; ++rank) {
    call.verify(rank);
    check_invalid(convoke_op_destroy(ranks[rank], created.id_at_rank[rank]), "operator");
  }
  for (const Result& result :
       ranks.attempt([&](int rank, auto*options) { return call.issue(ranks[rank], options); })) {
    check_error(result, CONVOKE_ERROR_INVALID_ARGUMENT, "operator");
  }
}

TEST_CASE("bad operators are refused") {
  Ranks ranks(1);
  const float factor = 2;
  convoke_op op = 0;
  check_invalid(convoke_op_create(ranks[0], nullptr, nullptr, 1, &op), "null");
  check_invalid(convoke_op_create(ranks[0], compose, nullptr, 1, nullptr), "null");
  check_invalid(convoke_op_create_prescaled_sum(ranks[0], nullptr, CONVOKE_FLOAT32, &op), "null");
  check_invalid(convoke_op_destroy(ranks[0], CONVOKE_SUM), "operator");
  check_error(result_of(convoke_op_create_prescaled_sum(ranks[0], &factor, CONVOKE_BOOL, &op)),
              CONVOKE_ERROR_UNSUPPORTED, "bool");

  ok(convoke_op_create_prescaled_sum(ranks[0], &factor, CONVOKE_FLOAT32, &op));
  double value = 1;
  CHECK(convoke_allreduce(ranks[0], &value, &value, 1, CONVOKE_FLOAT64, op, nullptr) != CONVOKE_OK);
  CHECK_THAT(convoke_last_error(), contains("float32"));
  CHECK(value == 1);
}

}  // namespace
}  // namespace convoke::test
