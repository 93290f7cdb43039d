// The part that every rank but the chair plays in a meeting.
#include <algorithm>

#include "base/parse.hpp"
#include "rendezvous/auth.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/records.hpp"
#include "rendezvous/stores/roles.hpp"

namespace convoke::meeting {
namespace {

using namespace std::chrono_literals;

// How long a guest that has run out of time waits for the chair to say who is missing.
constexpr Duration kPatienceWithChair = 1s;

constexpr Duration kPatienceWhenLeftOut = 2s;

// Why this rank does not fit in the meeting, if it does not.
std::optional<Error> objection_to(const Notice& notice, const JoinOptions& options) {
  const auto object = [&](const std::string& clause) {
    return Error(CONVOKE_ERROR_MISMATCH, text("rank {} {}", options.rank, clause), {options.rank});
  };
  if (notice.wire_version != kWireVersion) {
    return object(
        text("speaks wire version {}, but rank 0 speaks {}: give every rank the same "
             "release of Convoke",
             kWireVersion, notice.wire_version));
  }
  if (!equal_in_constant_time(notice.seal, make_seal(options.secret, notice.job))) {
    return object("has a different CONVOKE_SECRET from rank 0: give every rank the same one");
  }
  if (notice.size != options.size) {
    return object(
        text("has a size of {}, but rank 0 has a size of {}: give every rank the same "
             "CONVOKE_SIZE",
             options.size, notice.size));
  }
  return std::nullopt;
}

// One guest's answer to one notice.
class Visit {
 public:
  Visit(const Attendee& self, Notice notice)
      : self_(self),
        store_(self.store),
        rank_(self.options.rank),
        notice_(std::move(notice)),
        keys_(notice_.job),
        objection_(objection_to(notice_, self.options)) {}

  // Gives nothing if the notice turns out to be for another meeting.
  std::optional<Minutes> run() {
    if (store_.get(keys_.verdict(), kAtOnce)) return std::nullopt;
    std::optional<std::string> verdict;
    try {
      verdict = await_verdict();
    } catch (const Error& error) {
      walk_out(error);
      throw;
    }
    if_possible([&] { withdraw(); });
    if (!verdict) return std::nullopt;
    return accept(decode_verdict(*verdict));
  }

 private:
  // A rank beyond the notice's size may just be early for a later meeting, so it only watches.
  bool invited() const { return rank_ < notice_.size; }

  std::optional<std::string> await_verdict() {
    if (invited() && objection_) complain(*objection_);
    if (invited()) store_.set(keys_.card(rank_), self_.signed_card);
    const Waiter& waiter = self_.waiter;
    while (!waiter.expired()) {
      const Duration interval = std::clamp<Duration>(waiter.elapsed(), 20ms, 500ms);
      const Time until = std::min(waiter.deadline(), Clock::now() + interval);
      if (auto verdict = store_.get(keys_.verdict(), until)) return verdict;
      if (superseded()) return store_.get(keys_.verdict(), kAtOnce);
      invited() ? keep_card_posted() : warn_if_left_out();
      if (Clock::now() >= next_look_) read_who_is_missing();
    }
    if (!invited()) return std::nullopt;
    if (!objection_) complain({CONVOKE_ERROR_TIMEOUT, "", {}});
    return store_.get(keys_.verdict(), Clock::now() + kPatienceWithChair);
  }

  // A notice with no list may be a dead job's, so then the chair still counts as missing.
  void read_who_is_missing() {
    constexpr size_t kLongestList = 400;
    next_look_ = from_now(kRollCallInterval);
    const std::optional<std::string> names = store_.get(keys_.missing(), kAtOnce);
    if (!names || !invited()) return;
    self_.missing = text("{}, as {} last reported", parse::printable(*names, kLongestList),
                         name_chair(self_.options));
  }

  void warn_if_left_out() {
    if (Clock::now() - began_ < kPatienceWhenLeftOut || std::exchange(warned_, true)) return;
    log(CONVOKE_LOG_WARNING,
        "rank {} has a size of {}, but rank 0 has a size of {}, which leaves it out: it waits for "
        "a later meeting. If none is meant to follow, give every rank the same CONVOKE_SIZE",
        rank_, self_.options.size, notice_.size);
  }

  bool superseded() {
    const auto posted = decode_notice(store_.get(Keys::notice(), kAtOnce).value_or(""));
    return posted && posted->job != notice_.job;
  }

  // It may have expired. Only a live process can have replaced it.
  void keep_card_posted() {
    if (objection_) return;
    const std::optional<std::string> card = store_.get(keys_.card(rank_), kAtOnce);
    if (!card) {
      store_.set(keys_.card(rank_), self_.signed_card);
    } else if (*card != self_.signed_card) {
      complain(objection_.emplace(duplicate_rank(rank_)));
    }
  }

  void complain(const Error& complaint) {
    complained_ = true;
    store_.set(keys_.complaint(), encode_complaint(complaint));
  }

  void withdraw() {
    if (store_.transient() || !invited()) return;
    store_.remove(keys_.card(rank_));
    if (complained_) store_.remove(keys_.complaint());
  }

  // Taking the notice down keeps this rank's next try out of the meeting that it has just doomed.
  void walk_out(const Error& error) {
    if (!invited()) return;
    self_.waiter.wind_down();
    if_possible([&] {
      store_.remove(Keys::notice());
      complain(as_seen_by_others(error, rank_));
      store_.remove(keys_.card(rank_));
    });
  }

  std::optional<Minutes> accept(Verdict verdict) {
    if (const auto* error = std::get_if<Error>(&verdict)) {
      if (invited() || error->status == CONVOKE_ERROR_MISMATCH) throw Error(*error);
    }
    if (!invited()) return std::nullopt;
    auto& cards = std::get<std::vector<std::string>>(verdict);
    if (std::ssize(cards) != self_.options.size || cards[rank_] != self_.signed_card) {
      throw objection_.value_or(duplicate_rank(rank_));
    }
    if (!store_.transient()) if_possible([&] { store_.set(keys_.receipt(rank_), "read"); });
    return Minutes{notice_.job, std::move(cards)};
  }

  const Attendee& self_;
  Store& store_;
  const int rank_;
  const Notice notice_;
  const Keys keys_;
  std::optional<Error> objection_;
  const Time began_ = Clock::now();
  Time next_look_ = from_now(kRollCallInterval);
  bool complained_ = false;
  bool warned_ = false;
};

Minutes follow_notices(const Attendee& self, std::optional<Notice>& last) {
  const Waiter& waiter = self.waiter;
  do {
    self.missing = name_chair(self.options);
    const auto notice =
        decode_notice(self.store.get(Keys::notice(), waiter.deadline()).value_or(""));
    if (!notice || (last && last->job == notice->job)) {
      waiter.pause(waiter.deadline());
      continue;
    }
    last = notice;
    if (std::optional<Minutes> minutes = Visit(self, *notice).run()) return std::move(*minutes);
  } while (!waiter.expired());
  throw Error(
      CONVOKE_ERROR_TIMEOUT,
      text("{} never arrived at {} within {}, or left without this rank: check that it "
           "starts with the same CONVOKE_STORE and that no other process has this rank, or "
           "raise CONVOKE_TIMEOUT",
           name_chair(self.options), self.options.store->describe(), describe(waiter.elapsed())),
      {0});
}

}  // namespace

Minutes attend(const Attendee& self) {
  std::optional<Notice> last;
  try {
    return follow_notices(self, last);
  } catch (Error& error) {
    if (error.status == CONVOKE_ERROR_TIMEOUT && last && last->size != self.options.size) {
      error.message += text("; the last meeting there had a size of {}, but this rank's is {}",
                            last->size, self.options.size);
    }
    throw;
  }
}

}  // namespace convoke::meeting
