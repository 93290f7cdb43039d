// What every transport must do. Some move only while both ends are polled, and some finish a large
// message only once the receiver has asked for it.
#include "base/error.hpp"
#include "memory/regions.hpp"
#include "transports/stream.hpp"

namespace convoke::test {
namespace {

// An emulated machine gets a tenth.
int sample(int full) { return std::getenv("TEST_EMULATED") != nullptr ? full / 10 : full; }

Registration registered(Bytes& bytes) { return Registration(std::make_shared<Region>(bytes)); }

TEST_CASE("messages of every boundary size arrive whole and in order") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(1);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (const size_t size : {0UL, 1UL, 40UL, 41UL, 232UL, 233UL, 8191UL, 8192UL, 8193UL,
                            kSmallestDirectMessage - 1, kSmallestDirectMessage, kLargestMessage}) {
    stream.messages.push_back(letters.write(size));
    stream.messages.push_back(letters.write(size));
  }
  drain(stream);
  CHECK(mesh(1, 0).peek() == nullptr);
}

TEST_CASE("all pairs exchange random messages at random speeds, some sent to several peers") {
  constexpr int kRanks = 4;
  Mesh mesh(EACH_TRANSPORT, kRanks);
  Letters letters(2);
  std::vector<Stream> streams;
  for (int rank = 0; rank < kRanks; ++rank) {
    const size_t first = streams.size();
    for (int peer = 0; peer < kRanks; ++peer) {
      if (peer != rank) streams.push_back({&mesh(rank, peer), &mesh(peer, rank)});
    }
    for (int i = 0; i < sample(300); ++i) {
      Message message = letters.write_any();
      message.has_few_receivers = i % 2 == 0;  // only a hint, so it may be wrong
      for (Stream& stream : std::span(streams).subspan(first)) {
        if (letters.random() % 2 == 0) stream.messages.push_back(message);
      }
    }
  }
  repeat_until([&] { return std::ranges::all_of(streams, &Stream::done); },
               [&] {
                 Stream& stream = streams[letters.random() % streams.size()];
                 letters.random() % 3 == 0 ? stream.send() : stream.receive();
               });
}

TEST_CASE("either end's memory may be registered") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(8);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (const int ends : {1, 2, 3, 0}) {
    std::optional<Registration> source, destination;
    if (ends & 1) source.emplace(std::make_shared<Region>(letters.paper));
    if (ends & 2) destination.emplace(std::make_shared<Region>(stream.inbox));
    for (const size_t size : {8UL, kSmallestDirectMessage, 100'001UL, kLargestMessage}) {
      stream.messages.push_back(letters.write(size));
      stream.messages.push_back(letters.write(size));
    }
    drain(stream);
  }
}

TEST_CASE("receives that are posted ahead complete in order, each in its own place") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(12);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  const size_t count = sample(100);
  Bytes inbox(count * kLargestMessage);
  std::optional<Registration> destination;
  if (GENERATE(false, true)) destination.emplace(std::make_shared<Region>(inbox));
  std::vector<Receive> receives;
  for (size_t i = 0; i < count; ++i) {
    const Message& message = stream.messages.emplace_back(letters.write_any());
    receives.push_back({message.header, &inbox[i * kLargestMessage]});
  }

  size_t posted = 1;
  size_t complete = 0;
  repeat_until([&] { return complete == count; },
               [&] {
                 stream.send();
                 posted =
                     std::min<size_t>(std::max(posted, complete + 1) + letters.random() % 3, count);
                 const auto queue = std::span(receives).subspan(complete, posted - complete);
                 for (const Receive& receive : queue.first(stream.receiver->receive(queue))) {
                   const Message& sent = stream.messages[complete++];
                   REQUIRE(std::memcmp(receive.data, sent.data, sent.header.size) == 0);
                 }
               });
}

TEST_CASE("a message that its receive does not expect is never placed") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(13);
  const size_t size = GENERATE(size_t{8}, kLargestMessage);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(size), letters.write(size)}};
  Header other = stream.messages[1].header;
  GENERATE(false, true) ? ++other.tag : --other.size;
  Bytes inbox(size);
  const Receive receives[] = {{stream.messages[0].header, stream.inbox.data()},
                              {other, inbox.data()}};
  const auto exchange = [&] {
    size_t complete = 0;
    for (const Time limit = from_now(60s); complete < 2 && Clock::now() < limit; stream.send()) {
      complete += stream.receiver->receive(std::span(receives).subspan(complete));
    }
  };
  CHECK_THROWS_AS(exchange(), UnexpectedHeader);
  stream.receiver->quiesce();
  stream.sender->quiesce();
  CHECK(inbox == Bytes(size));
}

TEST_CASE("a sent message no longer needs its buffer") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(3);
  const Registration registration = registered(letters.paper);
  for (const size_t size : {5000UL, kLargestMessage}) {
    Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(size)}};
    const Bytes original(stream.messages[0].data, stream.messages[0].data + size);
    repeat_until([&] { return stream.all_sent(); },
                 [&] {
                   stream.receive();
                   stream.send();
                 });
    std::memset(const_cast<std::byte*>(stream.messages[0].data), 0, size);
    stream.messages[0].data = original.data();
    drain(stream);
  }
}

TEST_CASE("a slow receiver holds the sender back, and wakes it when there is room") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(4);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  const int count = sample(256);
  for (int i = 0; i < count; ++i) stream.messages.push_back(letters.write(kLargestMessage));
  for (int i = 0; i < count; ++i) stream.send();
  REQUIRE(stream.sent < stream.messages.size() / 2);

  sleep_until([&] { return stream.all_sent(); }, mesh(0, 1), {.writing = true},
              [&] { return stream.send(), stream.sent; }, [&] { stream.receive(); });
  drain(stream);
}

TEST_CASE("a flood of small messages at a receiver that takes none loses nothing") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(9);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (int i = 0; i < sample(5000); ++i) stream.messages.push_back(letters.write(i % 300));
  for (int i = 0; i < sample(5000); ++i) {
    stream.send();
    stream.receiver->peek();
  }
  drain(stream);
}

TEST_CASE("a sleeping receiver is woken by each message, and an idle one sleeps") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(5);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (const size_t size : {8UL, 8UL, kLargestMessage, kLargestMessage}) {
    bool woke = true;
    for (int attempt = 0; attempt < 20 && woke; ++attempt) {
      pollfd handle = mesh(1, 0).arm({.reading = true});
      REQUIRE(mesh(1, 0).peek() == nullptr);
      woke = os::wait_for_any({&handle, 1}, 2ms);
      mesh(1, 0).disarm(handle.revents);
    }
    CHECK_FALSE(woke);

    stream.messages.push_back(letters.write(size));
    sleep_until([&] { return stream.done(); }, mesh(1, 0), {.reading = true},
                [&] { return stream.receive(), stream.received; }, [&] { stream.send(); });
    drain(stream);
  }
}

TEST_CASE("what a dead peer sent can be read, and then its channel is closed") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(6);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (const size_t size : {kLargestMessage, 20000UL, 8UL, 1000UL}) {
    stream.messages.push_back(letters.write(size));
  }
  repeat_until([&] { return stream.all_sent(); },
               [&] {
                 stream.received < 2 ? stream.receive() : void(stream.receiver->peek());
                 stream.send();
               });
  mesh.kill(0);
  drain(stream);

  Channel& survivor = mesh(1, 0);
  sleep_until([&] { return survivor.closed(Check::cheap); }, survivor, {.reading = true},
              [&] { return survivor.peek(); }, [] {});
  CHECK(survivor.peek() == nullptr);

  // Sending to it raises no signal, and cannot go on for ever.
  size_t sent = 0;
  const Message message = letters.write(1000);
  for (int i = 0; i < 100; ++i) sent += survivor.send({&message, 1});
  CHECK(sent < 100);
}

TEST_CASE("nothing is written to a destination after its channel has been quiesced") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(10);
  Bytes inbox(kLargestMessage);
  const Registration source = registered(letters.paper);
  const Registration destination = registered(inbox);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(kLargestMessage)}};
  repeat_until([&] { return stream.receiver->peek() != nullptr; }, [&] { stream.send(); });
  receive_one(*stream.receiver, stream.messages[0].header, inbox.data());
  stream.receiver->quiesce();

  std::memset(inbox.data(), 0, inbox.size());
  for (const Time limit = from_now(200ms); Clock::now() < limit;) stream.send();
  CHECK(std::memcmp(inbox.data(), Bytes(kLargestMessage).data(), kLargestMessage) == 0);
}

TEST_CASE("nothing is read from a source after its channel has been quiesced") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(11);
  const Registration source = registered(letters.paper);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(kLargestMessage)}};
  const Bytes original(stream.messages[0].data, stream.messages[0].data + kLargestMessage);
  repeat_until([&] { return stream.receiver->peek() != nullptr; }, [&] { stream.send(); });
  stream.sender->quiesce();

  // The message may never come. If it does, it is the one that was sent.
  std::memset(letters.paper.data(), 0, letters.paper.size());
  stream.messages[0].data = original.data();
  for (const Time limit = from_now(200ms); Clock::now() < limit;) stream.receive();
  stream.receiver->quiesce();
}

TEST_CASE("a peer with a larger message limit is refused rather than believed") {
  const PairKind kind = EACH_TRANSPORT;
  auto [left, right] = connections(kind);
  Transports large(shape_of(0, 2));
  Transports small(shape_of(1, 2, 4096));
  std::atomic<convoke_transport> chosen;
  const auto sender = large.open(1, std::move(left), chosen);
  const auto receiver = small.open(0, std::move(right), chosen);
  Letters letters(7);
  Stream stream{sender.get(), receiver.get(), {letters.write(5000)}};
  const auto exchange = [&] {
    for (const Time limit = from_now(60s); Clock::now() < limit && !receiver->peek();)
      stream.send();
  };
  CHECK_THROWS_AS(exchange(), Error);
}

}  // namespace
}  // namespace convoke::test
