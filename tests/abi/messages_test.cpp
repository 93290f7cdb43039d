// Send and receive.
#include <algorithm>
#include <deque>

#include "support.hpp"

namespace convoke::test {
namespace {

convoke_status send(convoke_comm* comm, const Bytes& message, int to, int tag,
                    const convoke_options* options = nullptr) {
  return convoke_send(comm, message.data(), message.size(), CONVOKE_UINT8, to, tag, options);
}

// Receives the next message that matches, and throws unless it is `wanted`.
convoke_envelope receive(convoke_comm* comm, const Bytes& wanted, int from, int tag) {
  Bytes buffer(wanted.size());
  convoke_envelope envelope = CONVOKE_ENVELOPE_INIT;
  ok(convoke_recv(comm, buffer.data(), buffer.size(), CONVOKE_UINT8, from, tag, &envelope,
                  nullptr));
  expect(envelope.count == wanted.size() && buffer == wanted, "got another message");
  return envelope;
}

// A message that its receiver can work out too. Every fifth is large.
Bytes numbered(int number, size_t large = 300'007) {
  Random random(number);
  return random.bytes(number % 5 == 4 ? large : 1 + random.below(2000));
}

TEST_CASE("messages are matched by tag, and in the order sent") {
  ON_EACH_TRANSPORT(transport);
  const int receiver = GENERATE(0, 1);
  Ranks ranks(2, {{"transports", transport}});
  constexpr int kTags = 4;
  std::vector<Bytes> messages(5 * kTags);
  std::vector<Request> sends(messages.size());
  for (int i = 0; i < std::ssize(messages); ++i) {
    messages[i] = numbered(i);
    ok(send(ranks[0], messages[i], receiver, i % kTags, &sends[i].options));
  }
  for (int tag = kTags - 1; tag >= 2; --tag) {
    for (size_t i = tag; i < messages.size(); i += kTags) {
      CHECK(receive(ranks[receiver], messages[i], 0, tag).tag == tag);
    }
  }
  for (int i = 0; i < std::ssize(messages); ++i) {
    if (i % kTags >= 2) continue;
    CHECK(receive(ranks[receiver], messages[i], CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG).tag ==
          i % kTags);
  }
  for (const Request& request : sends) ok(request.wait());
}

TEST_CASE("receives are matched in the order posted") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  const std::pair<int, int> filters[] = {
      {0, 9}, {CONVOKE_ANY_SOURCE, 5}, {0, CONVOKE_ANY_TAG}, {0, 5}};
  std::vector<int32_t> values(4);
  std::vector<Request> receives(4);
  for (int i = 0; i < 4; ++i) {
    ok(convoke_recv(ranks[1], &values[i], 1, CONVOKE_INT32, filters[i].first, filters[i].second,
                    nullptr, &receives[i].options));
  }
  for (const int32_t value : {1, 2, 3, 4}) {
    ok(convoke_send(ranks[0], &value, 1, CONVOKE_INT32, 1, value < 4 ? 5 : 9, nullptr));
  }
  for (const Request& request : receives) ok(request.wait());
  CHECK(values == std::vector{4, 1, 2, 3});
}

TEST_CASE("a small send need not wait for its receive, but a large one does") {
  ON_EACH_TRANSPORT(transport);
  const int receiver = GENERATE(0, 1);
  Ranks ranks(2, {{"transports", transport}});
  Random random(1);
  const Bytes small = random.bytes(64);
  const Bytes large = random.bytes(kLargeBytes);
  Bytes reused = small;
  ok(send(ranks[0], reused, receiver, 1));
  std::ranges::fill(reused, 0);
  Request request;
  ok(send(ranks[0], large, receiver, 2, &request.options));
  CHECK(convoke_request_wait(request.handle, 30) == CONVOKE_PENDING);

  ranks.prove_usable();
  receive(ranks[receiver], large, 0, 2);
  ok(request.wait());
  receive(ranks[receiver], small, 0, 1);
}

TEST_CASE("a late receiver gets a flood of small sends, in order") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  constexpr int kEach = 3000;
  CHECK_NOTHROW(in_threads(3, [&](int rank) {
    if (rank > 0) {
      for (int i = 0; i < kEach; ++i) ok(send(ranks[rank], numbered(i, 4000), 0, i));
      return;
    }
    linger();
    for (const int sender : {2, 1}) {
      for (int i = 0; i < kEach; ++i) receive(ranks[0], numbered(i, 4000), sender, CONVOKE_ANY_TAG);
    }
  }));
}

TEST_CASE("the last message of a flood can be received first") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  std::vector<Bytes> messages(2000);
  std::vector<Request> sends(messages.size());
  for (int i = 0; i < std::ssize(messages); ++i) {
    messages[i] = numbered(i, 8000);
    ok(send(ranks[0], messages[i], 1, i, &sends[i].options));
  }
  for (int i = static_cast<int>(messages.size()) - 1; i >= 0; --i) {
    receive(ranks[1], messages[i], 0, i);
  }
  for (const Request& request : sends) CHECK(request.wait().status == CONVOKE_OK);
}

TEST_CASE("tiny sends past the credit wait for their receives, and outlast the receiver") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  std::vector<Bytes> messages(12'000);
  std::vector<Request> sends(messages.size());
  for (int i = 0; i < std::ssize(messages); ++i) {
    messages[i] = Random(i).bytes(i % 300);
    ok(send(ranks[0], messages[i], 1, i, &sends[i].options));
  }
  CHECK(convoke_request_wait(sends.back().handle, 30) == CONVOKE_PENDING);
  for (int i = static_cast<int>(messages.size()) - 1; i >= 0; i -= 2) {
    receive(ranks[1], messages[i], 0, i);
  }
  for (int i = 0; i < std::ssize(messages); i += 2) {
    receive(ranks[1], messages[i], CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG);
  }
  ranks.destroy(1);
  for (const Request& request : sends) ok(request.wait());
}

TEST_CASE("sends, receives and collectives run concurrently on one communicator") {
  ON_EACH_TRANSPORT(transport);
  constexpr int kRanks = 3;
  constexpr int kRounds = 30;
  constexpr int kTags = 2;
  Ranks ranks(kRanks, {{"transports", transport}});
  Random random(1);
  std::deque<Collective> collectives;
  for (int round = 0; round < kRounds; ++round) {
    collectives.emplace_back(Arguments{random.pick(all_collectives()), random.below(20'000)},
                             kRanks, random);
  }
  // Each rank has a sender and a receiver for each tag, and a thread for collectives.
  CHECK_NOTHROW(in_threads(kRanks * (2 * kTags + 1), [&](int thread) {
    const int rank = thread % kRanks;
    const int role = thread / kRanks;
    const int tag = role % kTags;
    for (int round = 0; round < kRounds; ++round) {
      if (role < kTags) {
        ok(send(ranks[rank], numbered(round + tag), (rank + 1) % kRanks, tag));
      } else if (role < 2 * kTags) {
        receive(ranks[rank], numbered(round + tag), (rank + kRanks - 1) % kRanks, tag);
      } else {
        ok(collectives[round].issue(ranks[rank], nullptr));
        collectives[round].verify(rank);
      }
    }
  }));
}

TEST_CASE("a message stays within its communicator") {
  Ranks ranks(2);
  Ranks twin = ranks.subgroup({0, 1});
  ok(send(ranks[0], numbered(1), 1, 0));
  ok(send(twin[0], numbered(2), 1, 0));
  CHECK_NOTHROW(receive(twin[1], numbered(2), CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG));
  CHECK_NOTHROW(receive(ranks[1], numbered(1), CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG));
}

TEST_CASE("a message that is too long, or of another type, is a mismatch") {
  ON_EACH_TRANSPORT(transport);
  const size_t count = GENERATE(size_t{10}, kLargeBytes);
  const bool too_long = GENERATE(true, false);
  const Bytes message(count, 1);
  Bytes buffer(count, 0);
  Ranks ranks(2, {{"transports", transport}});
  Request request;
  ok(send(ranks[0], message, 1, 0, &request.options));
  const convoke_status status =
      convoke_recv(ranks[1], buffer.data(), too_long ? count - 1 : count,
                   too_long ? CONVOKE_UINT8 : CONVOKE_INT8, 0, 0, nullptr, nullptr);
  check_error(result_of(status), CONVOKE_ERROR_MISMATCH, "rank 0");
  CHECK(buffer.back() == 0);
  CHECK(request.wait().status != CONVOKE_ERROR_TIMEOUT);
}

}  // namespace
}  // namespace convoke::test
