// Pairs messages with receives by source and tag, in constant time, by MPI's rules: a message gets
// the first posted receive that accepts it, and a receive gets the first such message to arrive.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

#include "convoke.h"

namespace convoke {

// A receive's may have CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG or both.
struct Envelope {
  int source = 0;
  int tag = 0;
};

namespace matching {

// Which of an envelope's fields are wildcards, as two bits. A message is accepted by four
// envelopes, one of each pattern.
using Pattern = unsigned;
inline constexpr Pattern kAnySource = 1;
inline constexpr Pattern kAnyTag = 2;
inline constexpr Pattern kPatterns = 4;

inline Pattern pattern_of(Envelope envelope) {
  return (envelope.source == CONVOKE_ANY_SOURCE ? kAnySource : 0) |
         (envelope.tag == CONVOKE_ANY_TAG ? kAnyTag : 0);
}

// Queues by the fields that one pattern compares. None is empty.
template <class Item>
using Queues = std::unordered_map<uint64_t, std::list<Item>>;

inline uint64_t key_of(Envelope envelope, Pattern pattern) {
  const uint64_t source = (pattern & kAnySource) != 0 ? 0 : static_cast<uint32_t>(envelope.source);
  const uint64_t tag = (pattern & kAnyTag) != 0 ? 0 : static_cast<uint32_t>(envelope.tag);
  return source << 32 | tag;
}

}  // namespace matching

// Receives that no message has matched yet. `Receive` points to something with a
// `source_and_tag()`.
template <class Receive>
class PostedReceives {
 public:
  void add(Receive receive) {
    const Envelope envelope = receive->source_and_tag();
    const matching::Pattern pattern = matching::pattern_of(envelope);
    queues_[pattern][matching::key_of(envelope, pattern)].push_back(
        {posted_++, std::move(receive)});
  }

  // Removes the receive that this message matches. Null if there is none.
  Receive take(Envelope message) {
    Queues* best_in = nullptr;
    typename Queues::iterator best;
    for (matching::Pattern pattern = 0; pattern < matching::kPatterns; ++pattern) {
      Queues& queues = queues_[pattern];
      const auto queue = queues.find(matching::key_of(message, pattern));
      if (queue == queues.end()) continue;
      if (best_in != nullptr && best->second.front().turn < queue->second.front().turn) continue;
      best_in = &queues;
      best = queue;
    }
    if (best_in == nullptr) return {};
    Receive receive = std::move(best->second.front().receive);
    best->second.pop_front();
    if (best->second.empty()) best_in->erase(best);
    return receive;
  }

 private:
  struct Posted {
    uint64_t turn;
    Receive receive;
  };
  using Queues = matching::Queues<Posted>;

  std::array<Queues, matching::kPatterns> queues_;
  uint64_t posted_ = 0;
};

// Messages that no receive has matched yet. `Message` points to something with a
// `source_and_tag()`.
//
// Most programs use one pattern, so each has an index only from its first use until no message is
// left. A message thus enters each index once at most.
template <class Message>
class UnexpectedMessages {
 public:
  void add(Message message) {
    const auto entry = entries_.insert(entries_.end(), {std::move(message)});
    for (matching::Pattern pattern = 0; pattern < matching::kPatterns; ++pattern) {
      if (!indexes_[pattern].empty()) enter(entry, pattern);
    }
  }

  // Removes the message that this receive matches. Null if there is none.
  Message take(Envelope receive) {
    if (entries_.empty()) return {};
    const matching::Pattern pattern = matching::pattern_of(receive);
    auto& index = indexes_[pattern];
    if (index.empty()) {
      for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) enter(entry, pattern);
    }
    const auto queue = index.find(matching::key_of(receive, pattern));
    return queue == index.end() ? Message{} : remove(queue->second.front());
  }

 private:
  struct Entry;
  using EntryAt = typename std::list<Entry>::iterator;

  struct Entry {
    Message message;
    std::array<typename std::list<EntryAt>::iterator, matching::kPatterns> places = {};
  };

  void enter(EntryAt entry, matching::Pattern pattern) {
    auto& queue = indexes_[pattern][matching::key_of(entry->message->source_and_tag(), pattern)];
    entry->places[pattern] = queue.insert(queue.end(), entry);
  }

  Message remove(EntryAt entry) {
    for (matching::Pattern pattern = 0; pattern < matching::kPatterns; ++pattern) {
      auto& index = indexes_[pattern];
      if (index.empty()) continue;
      const auto queue = index.find(matching::key_of(entry->message->source_and_tag(), pattern));
      queue->second.erase(entry->places[pattern]);
      if (queue->second.empty()) index.erase(queue);
    }
    Message message = std::move(entry->message);
    entries_.erase(entry);
    return message;
  }

  std::list<Entry> entries_;                                            // in the order of arrival
  std::array<matching::Queues<EntryAt>, matching::kPatterns> indexes_;  // empty, or of all entries
};

}  // namespace convoke
