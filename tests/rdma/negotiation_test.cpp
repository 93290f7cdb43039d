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
  Ends(TransportSet allowed, const std::string& device, bool has_tls = true)
      : transports{Transports({0, 2, kLargestMessage, {{device}}}),
                   Transports({1, 2, kLargestMessage, {{device}}})} {
    auto ends = connections({CONVOKE_TRANSPORT_VERBS, has_tls}, allowed);
    for (const int rank : {0, 1}) {
      sockets[rank] = ends[rank].socket->fd();
      channels[rank] = transports[rank].open(1 - rank, std::move(ends[rank]), chosen[rank]);
    }
  }

  int sockets[2];
  Transports transports[2];
  std::atomic<convoke_transport> chosen[2] = {};
  std::unique_ptr<Channel> channels[2];
};

TEST_CASE("pairs that cannot use verbs fall back to TCP, with one warning between them") {
  const Warnings warnings;
  for (const int variant : {0, 1, 2, 3}) {
    const Interest sleeper = {.reading = variant < 2, .writing = variant >= 2};
    Ends ends(verbs_and(CONVOKE_TRANSPORT_TCP), "first", variant % 2 == 0);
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

TEST_CASE("a note cannot be read on the wire") {
  const bool has_tls = GENERATE(false, true);
  Ends ends(TransportSet::only(CONVOKE_TRANSPORT_VERBS), "fifth", has_tls);
  ends.channels[0]->peek();
  std::string wire(4096, '\0');
  REQUIRE(::recv(ends.sockets[1], wire.data(), wire.size(), 0) > 0);
  CHECK((wire.find("fifth") == std::string::npos) == has_tls);
}

TEST_CASE("a note that has lost a byte is not believed") {
  Ends ends(verbs_and(CONVOKE_TRANSPORT_TCP), "sixth");
  ends.channels[0]->peek();
  char byte = 0;
  REQUIRE(::recv(ends.sockets[1], &byte, 1, 0) == 1);
  CHECK_THROWS_WITH(ends.channels[1]->peek(), contains("tampered with or corrupted"));
}

TEST_CASE("CONVOKE_ENCRYPTION=always leaves RDMA unused") {
  CHECK_FALSE(usable_transports(TransportSet::all(), false, {}, Encryption::always).has_rdma());
  for (const convoke_transport kind : kRdmaTransports) {
    CHECK_THROWS_WITH(usable_transports(TransportSet::only(kind), true, {}, Encryption::always),
                      contains("leaves no transport") && contains("CONVOKE_ENCRYPTION=always"));
  }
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
