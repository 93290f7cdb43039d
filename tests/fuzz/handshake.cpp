// Sends the input over a socket to each end of the handshake, and to the reader of frames.
#include "network/handshake.hpp"

#include <sys/socket.h>

#include "fuzz/support.hpp"
#include "network/dial.hpp"
#include "network/path_source.hpp"

using namespace convoke;
using namespace convoke::network;

namespace {

constexpr size_t kLargestFrame = 100;

// The input does not have the key, so it must never be accepted where the key is checked.
Async<> accept(Stream& stream, std::string_view /*input*/) {
  const Credentials credentials = {7, 1, true, "a key that is in no input"};
  const std::function<void()> ignore = [] {};
  const Greeting outcome = co_await handshake_as_acceptor(stream, credentials, kNever, ignore);
  fuzz::require(!outcome.explain().empty(), "a stranger is refused");
}

Async<> dial(Stream& stream, std::string_view input) {
  const Credentials credentials = {7, 1, true, "key"};
  const Greeting answer = co_await handshake_as_dialler(stream, credentials, kNever);
  fuzz::require(answer.answer != Answer::accepted || input.starts_with("CNVKSTOR"),
                "only a greeting is a welcome");
}

Async<> read_frames(Stream& stream, std::string_view input) {
  while (true) {
    const std::string frame = co_await stream.read_frame(kLargestFrame, kNever);
    fuzz::require(frame.size() <= kLargestFrame && input.starts_with(make_frame(frame)),
                  "a frame is read exactly");
    input.remove_prefix(make_frame(frame).size());
  }
}

Async<> until_broken(Async<> reader) try {
  co_await std::move(reader);
} catch (const BrokenStream&) {
  co_return;
}

void read_claim(std::string_view input) {
  const std::optional<Claim> claim = Claim::decode(input, {.self = 1, .size = 4});
  if (!claim) return;
  const auto [member, purpose] = claim->dialler;
  fuzz::require(member >= 0 && member < 4 && member != 1, "a claim is another member's");
  fuzz::require(purpose.lane <= LaneId::messages && purpose.rail < kMostRails,
                "a claim names a connection that can exist");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input = fuzz::as_text(data, std::min<size_t>(size, 20000));
  EventLoop loop;
  for (const auto read : {accept, dial, read_frames}) {
    int ends[2];
    fuzz::require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "sockets");
    const os::Descriptor far(ends[1]);
    Stream stream(loop, os::Descriptor(ends[0]));
    ::send(far.get(), input.data(), input.size(), MSG_NOSIGNAL);
    ::shutdown(far.get(), SHUT_WR);
    loop.run_to_end(until_broken(read(stream, input)), [] { return kNever; });
  }
  read_claim(input);
  return 0;
}
