#include "base/log.hpp"
#include "membership/messages.hpp"
#include "scenario.hpp"

namespace convoke::simulation {
namespace {

using namespace membership;

Record round_trip(const std::string& bytes) {
  WireReader reader(bytes);
  return decode(reader, 4);
}

TEST_CASE("a record that names what does not exist is refused") {
  const auto refused = [](const Record& record, const std::string& what) {
    CHECK_THROWS_WITH(round_trip(encode(record)), contains("unknown " + what));
  };
  refused(Announcement{.subject = 4, .content = Silence{}}, "member");
  refused(Announcement{.author = -1, .content = QueryResult{}}, "member");
  refused(Announcement{.content = Decision{{0, 4}}}, "member");
  refused(Announcement{.content = GroupFailure{.status = CONVOKE_OK}}, "status");
  refused(RoutedMessage{.recipients = {4}}, "member");
  refused(RoutedMessage{.message = DialRequest{static_cast<LaneId>(2)}}, "lane");
  refused(Reply{.message = LinkStatus{.member = 9}}, "member");
  refused(Announcement{.content = StatusQuery{.members = {{{.stride = 0}}}}}, "range");
  CHECK_THROWS_WITH(round_trip("\x09"), contains("unknown kind"));
}

TEST_CASE("a frame that is cut short is dropped with a warning") {
  static size_t warnings = 0;
  warnings = 0;
  set_log_callback([](void*, convoke_log_level, const char*) { ++warnings; }, nullptr,
                   CONVOKE_LOG_WARNING);
  Cluster cluster({.size = 4});
  const std::string frame = encode(
      Announcement{.subject = kWorld, .content = GroupFailure{CONVOKE_ERROR_ABORTED, "why", {2}}});
  for (size_t size = 1; size < frame.size(); ++size) cluster[1].on_frame(0, frame.substr(0, size));
  set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING);
  CHECK(warnings == frame.size() - 1);
  expect_no_failure(cluster, cluster.everyone(), 1s);
}

TEST_CASE("ranks that a group lacks never reach its observer") {
  Cluster cluster({.size = 4});
  const GroupFailure failure{CONVOKE_ERROR_ABORTED, "rank 2 aborted", {9, 2, -1, 2}};
  cluster[1].on_frame(0, encode(Announcement{.subject = kWorld, .content = failure}));
  expect_failure(cluster, cluster.everyone(), 5ms, CONVOKE_ERROR_ABORTED, {2});
}

}  // namespace
}  // namespace convoke::simulation
