// Pairs messages with receives by source and tag, in constant time, by MPI's rules: a message gets
// the first posted receive that accepts it, and a receive gets the first such message to arrive.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/integer_map.hpp"
#include "convoke.h"

namespace convoke::matching {

// In a receive, the source may be CONVOKE_ANY_SOURCE and the tag CONVOKE_ANY_TAG.
struct Envelope {
  int source = 0;
  int tag = 0;
};

// Which of an envelope's fields are wildcards, as two bits. A message is accepted by four
// envelopes, one of each pattern.
using Pattern = unsigned;
inline constexpr Pattern kAnySource = 1;
inline constexpr Pattern kAnyTag = 2;
inline constexpr Pattern kAny = kAnySource | kAnyTag;
inline constexpr Pattern kPatterns = 4;

inline Pattern pattern_of(Envelope envelope) {
  return (envelope.source == CONVOKE_ANY_SOURCE ? kAnySource : 0) |
         (envelope.tag == CONVOKE_ANY_TAG ? kAnyTag : 0);
}

// The fields that the pattern compares.
inline uint64_t key_of(Envelope envelope, Pattern pattern) {
  const uint64_t source = (pattern & kAnySource) != 0 ? 0 : static_cast<uint32_t>(envelope.source);
  const uint64_t tag = (pattern & kAnyTag) != 0 ? 0 : static_cast<uint32_t>(envelope.tag);
  return source << 32 | tag;
}

using Slot = uint32_t;
inline constexpr Slot kNoSlot = UINT32_MAX;

// Keeps items side by side, each in a numbered slot.
template <class Item>
class Slots {
 public:
  const Item& operator[](Slot slot) const { return items_[slot]; }

  Slot add(Item item) {
    if (free_.empty()) {
      items_.push_back(std::move(item));
      return items_.size() - 1;
    }
    const Slot slot = free_.back();
    free_.pop_back();
    items_[slot] = std::move(item);
    return slot;
  }

  Item remove(Slot slot) {
    free_.push_back(slot);
    return std::move(items_[slot]);
  }

 private:
  std::vector<Item> items_;
  std::vector<Slot> free_;
};

// A queue of slots for each key. A slot is in one of them at most.
class Queues {
 public:
  bool empty() const { return ends_.empty(); }

  // These give kNoSlot where there is none.
  Slot front(uint64_t key) {
    const Ends* ends = ends_.find(key);
    return ends != nullptr ? ends->first : kNoSlot;
  }
  Slot after(Slot slot) const { return neighbours_[slot].next; }

  void push(uint64_t key, Slot slot) {
    if (slot >= neighbours_.size()) neighbours_.resize(slot + 1);
    Ends& ends = ends_[key];
    neighbours_[slot] = {.previous = ends.last};
    (ends.last != kNoSlot ? neighbours_[ends.last].next : ends.first) = slot;
    ends.last = slot;
  }

  void erase(uint64_t key, Slot slot) {
    Ends& ends = *ends_.find(key);
    if (ends.first == ends.last) return ends_.erase(key);
    const auto [previous, next] = neighbours_[slot];
    (previous != kNoSlot ? neighbours_[previous].next : ends.first) = next;
    (next != kNoSlot ? neighbours_[next].previous : ends.last) = previous;
  }

 private:
  struct Ends {
    Slot first = kNoSlot;
    Slot last = kNoSlot;
  };
  struct Neighbours {
    Slot previous = kNoSlot;
    Slot next = kNoSlot;
  };

  IntegerMap<Ends> ends_;  // of the queues that are not empty
  std::vector<Neighbours> neighbours_;
};

// Receives that no message has matched yet. `Receive` is a pointer of some kind.
template <class Receive>
class PostedReceives {
 public:
  void add(Envelope envelope, Receive receive) {
    const Pattern pattern = pattern_of(envelope);
    queues_[pattern].push(key_of(envelope, pattern), posted_.add({turns_++, std::move(receive)}));
  }

  // Removes the receive that this message matches. Null if there is none.
  Receive take(Envelope message) {
    Slot first = kNoSlot;
    Pattern pattern_of_first = 0;
    for (Pattern pattern = 0; pattern < kPatterns; ++pattern) {
      const Slot slot = queues_[pattern].front(key_of(message, pattern));
      if (slot == kNoSlot || (first != kNoSlot && posted_[first].turn < posted_[slot].turn))
        continue;
      first = slot;
      pattern_of_first = pattern;
    }
    if (first == kNoSlot) return {};
    queues_[pattern_of_first].erase(key_of(message, pattern_of_first), first);
    return posted_.remove(first).receive;
  }

 private:
  struct Posted {
    uint64_t turn;
    Receive receive;
  };

  Slots<Posted> posted_;
  std::array<Queues, kPatterns> queues_;  // a receive is in that of its own pattern
  uint64_t turns_ = 0;
};

// Messages that no receive has matched yet. `Message` is a pointer of some kind.
//
// Most programs use one pattern, so a pattern's queues are kept only from its first use until no
// message is left. A message thus enters each pattern's queues once at most.
template <class Message>
class UnexpectedMessages {
 public:
  void add(Envelope envelope, Message message) {
    const Slot slot = waiting_.add({envelope, std::move(message)});
    for (Pattern pattern = 0; pattern < kPatterns; ++pattern) {
      if (pattern == kAny || !queues_[pattern].empty()) enter(slot, pattern);
    }
  }

  // Removes the message that this receive matches. Null if there is none.
  Message take(Envelope receive) {
    const Pattern pattern = pattern_of(receive);
    if (queues_[pattern].empty()) {
      Queues& all = queues_[kAny];
      for (Slot slot = all.front(0); slot != kNoSlot; slot = all.after(slot)) enter(slot, pattern);
    }
    const Slot slot = queues_[pattern].front(key_of(receive, pattern));
    if (slot == kNoSlot) return {};
    for (Pattern each = 0; each < kPatterns; ++each) {
      if (!queues_[each].empty()) queues_[each].erase(key_of(waiting_[slot].envelope, each), slot);
    }
    return waiting_.remove(slot).message;
  }

 private:
  struct Waiting {
    Envelope envelope;
    Message message;
  };

  void enter(Slot slot, Pattern pattern) {
    queues_[pattern].push(key_of(waiting_[slot].envelope, pattern), slot);
  }

  Slots<Waiting> waiting_;
  std::array<Queues, kPatterns> queues_;  // each is empty, or has every message
};

}  // namespace convoke::matching
