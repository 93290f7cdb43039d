// convoke_comm_agree at the edge of the ABI. tests/failures/test_agree.py has it among lost ranks.
#include <array>

#include "support.hpp"

namespace convoke::test {
namespace {

struct HalfMadeAgreement {
  HalfMadeAgreement() { ok(convoke_comm_agree(ranks[0], answers.data(), &request.options)); }

  std::array<int, 2> answers = {5, 1};
  Ranks ranks{2};
  Request request;
};

TEST_CASE_METHOD(HalfMadeAgreement, "an agreement keeps its place among later collectives") {
  Request barrier;
  ok(convoke_barrier(ranks[0], &barrier.options));
  ok(convoke_comm_agree(ranks[1], &answers[1], nullptr));
  ok(convoke_barrier(ranks[1], nullptr));
  ok(request.wait());
  ok(barrier.wait());
  CHECK(answers == std::array{1, 1});
}

TEST_CASE_METHOD(HalfMadeAgreement, "a destroy ends a pending agreement, and leaves its value") {
  if (GENERATE(false, true)) ok(convoke_comm_abort(ranks[1]));
  linger();
  ranks.destroy(0);
  CHECK(convoke_request_test(request.handle) == CONVOKE_ERROR_ABORTED);
  CHECK(answers[0] == 5);
}

TEST_CASE_METHOD(HalfMadeAgreement, "a second agreement is refused while one is pending") {
  const Result second = result_of(convoke_comm_agree(ranks[0], &answers[1], nullptr));
  CHECK(second.status == CONVOKE_ERROR_INVALID_ARGUMENT);
  CHECK_THAT(second.message, Catch::Contains("has not ended"));
}

TEST_CASE("an agreement that every rank refuses leaves the communicator usable") {
  Ranks ranks(2);
  std::array<int, 2> answers = {0, 0};
  convoke_options unknown = CONVOKE_OPTIONS_INIT;
  unknown.algorithm = "none such";
  for (int rank = 0; rank < 2; ++rank) {
    CHECK(convoke_comm_agree(ranks[rank], nullptr, nullptr) == CONVOKE_ERROR_INVALID_ARGUMENT);
    CHECK(convoke_comm_agree(ranks[rank], &answers[rank], &unknown) ==
          CONVOKE_ERROR_INVALID_ARGUMENT);
  }
  answers = {1, 1};
  ranks.succeed([&](int rank, const convoke_options* options) {
    return convoke_comm_agree(ranks[rank], &answers[rank], options);
  });
  CHECK(answers == std::array{1, 1});
}

TEST_CASE("a rank that is alone agrees with itself, even after an abort") {
  Ranks ranks(1);
  for (const int passed : {1, 0, 1}) {
    int answer = passed;
    ok(convoke_comm_agree(ranks[0], &answer, nullptr));
    CHECK(answer == passed);
    ok(convoke_comm_abort(ranks[0]));
  }
}

}  // namespace
}  // namespace convoke::test
