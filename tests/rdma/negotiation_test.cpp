// What happens where RDMA cannot work. It needs no device, and uses none that is there.
#include <dlfcn.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "transports/stream.hpp"

namespace convoke::test {
namespace {

TransportSet verbs_and(convoke_transport other) {
  TransportSet set = TransportSet::only(CONVOKE_TRANSPORT_VERBS);
  set.add(other);
  return set;
}

struct Warnings {
  Warnings() {
    const convoke_log_fn keep = [](void* self, convoke_log_level, const char* line) {
      static_cast<Warnings*>(self)->lines.emplace_back(line);
    };
    set_log_callback(keep, this, CONVOKE_LOG_WARNING);
  }
  ~Warnings() { set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING); }

  std::vector<std::string> lines;
};

// Two ends that may use only a device which does not exist.
struct Ends {
  Ends(TransportSet allowed, const std::string& device)
      : transports{Transports({0, 2, kLargestMessage, {{device}}}),
                   Transports({1, 2, kLargestMessage, {{device}}})} {
    auto sockets = connected_sockets(CONVOKE_TRANSPORT_TCP);
    for (const int rank : {0, 1}) {
      channels[rank] =
          transports[rank].open(1 - rank, {allowed, std::move(sockets[rank])}, chosen[rank]);
    }
  }

  Transports transports[2];
  std::atomic<convoke_transport> chosen[2] = {};
  std::unique_ptr<Channel> channels[2];
};

TEST_CASE("pairs that cannot use verbs fall back to TCP, with one warning between them") {
  const Warnings warnings;
  for (const Interest sleeper : {Interest{.reading = true}, Interest{.writing = true}}) {
    Ends ends(verbs_and(CONVOKE_TRANSPORT_TCP), "first");
    Letters letters(1);
    Stream stream{ends.channels[0].get(), ends.channels[1].get()};
    stream.messages = {letters.write(8), letters.write(kLargestMessage)};
    const auto send = [&] { return stream.send(), stream.sent; };
    const auto receive = [&] { return stream.receive(), stream.received; };
    sleeper.reading
        ? sleep_until([&] { return stream.done(); }, *stream.receiver, sleeper, receive, send)
        : sleep_until([&] { return stream.all_sent(); }, *stream.sender, sleeper, send, receive);
    drain(stream);
    CHECK(ends.chosen[0] == CONVOKE_TRANSPORT_TCP);
    CHECK(ends.chosen[1] == CONVOKE_TRANSPORT_TCP);
  }
  REQUIRE(warnings.lines.size() == 1);
  CHECK_THAT(warnings.lines[0], contains("cannot use verbs") && contains("names first") &&
                                    contains("Falling back to tcp"));
}

TEST_CASE("a pair that has nothing to fall back to fails at both ends") {
  Ends ends(TransportSet::only(CONVOKE_TRANSPORT_VERBS), "second");
  std::string errors[2];
  repeat_until([&] { return !errors[0].empty() && !errors[1].empty(); },
               [&] {
                 for (const int rank : {0, 1}) try {
                     ends.channels[rank]->peek();
                   } catch (const Error& error) {
                     errors[rank] = error.message;
                   }
               });
  for (const std::string& error : errors) {
    CHECK_THAT(error, contains("names second") && contains("no other transport"));
  }
}

TEST_CASE("a peer that dies before it has negotiated closes the channel") {
  Ends ends(verbs_and(CONVOKE_TRANSPORT_TCP), "third");
  Channel& survivor = *ends.channels[0];
  sleep_until([&] { return survivor.closed(Check::cheap); }, survivor, {.reading = true},
              [&] { return survivor.peek(); }, [&] { ends.channels[1].reset(); });
}

TEST_CASE("an unusable transport is left out, with a word only to a user who asked for it") {
  const Warnings warnings;
  const RdmaOptions absent = {{"fourth"}};
  CHECK(usable_transports(verbs_and(CONVOKE_TRANSPORT_TCP), false, absent).bits ==
        TransportSet::only(CONVOKE_TRANSPORT_TCP).bits);
  CHECK_THROWS_WITH(usable_transports(TransportSet::only(CONVOKE_TRANSPORT_VERBS), true, absent),
                    contains("leaves no transport") && contains("names fourth"));
  usable_transports(TransportSet::all(), false, {});
  CHECK(warnings.lines.size() == 1);
}

TEST_CASE("libibverbs is loaded only where there is a device") {
  usable_transports(TransportSet::all(), false, {});
  std::error_code absent;
  const bool has_device = !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
  CHECK((dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr) == has_device);
}

}  // namespace
}  // namespace convoke::test
