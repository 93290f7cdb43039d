// The part of the rank that leads a meeting, which is usually rank 0.
#include <algorithm>

#include "rendezvous/auth.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/meeting.hpp"
#include "rendezvous/stores/records.hpp"
#include "rendezvous/stores/roles.hpp"

namespace convoke::meeting {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatrolInterval = 100ms;

// A meeting that is bound to fail stays open this long, so that ranks on their way learn why.
constexpr Duration kPatienceWithLatecomers = 1s;

// A guest that is slower than this only leaves some keys behind.
constexpr Duration kPatienceWithReceipts = 3s;

class Chair {
 public:
  explicit Chair(const Attendee& self)
      : options_(self.options),
        store_(self.store),
        waiter_(self.waiter),
        missing_(self.missing),
        cards_(options_.size) {
    missing_ = "the other ranks";
    cards_[options_.rank] = self.signed_card;
    notice_.job = random_bytes(sizeof(JobId));
    notice_.size = options_.size;
    notice_.seal = make_seal(options_.secret, notice_.job);
    keys_ = Keys(notice_.job);
  }

  Minutes run() {
    std::optional<Error> failure;
    try {
      earlier_ = posted_notice();
      store_.set(Keys::notice(), encode_notice(notice_));
      failure = collect_cards();
      if (!failure) announce_success();
    } catch (const Error& error) {
      announce_failure(as_seen_by_others(error, options_.rank));
      throw;
    }
    if (failure) {
      announce_failure(*failure);
      throw Error(*failure);
    }
    if_possible([&] { see_guests_off(); });
    return {notice_.job, std::move(cards_)};
  }

 private:
  std::optional<Error> collect_cards() {
    while (!await_cards(std::min(waiter_.deadline(), Clock::now() + kPatrolInterval))) {
      if (std::optional<Error> complaint = read_complaint()) {
        if (complaint->status == CONVOKE_ERROR_TIMEOUT) return blame_absentees();
        if (complaint->status == CONVOKE_ERROR_MISMATCH) {
          await_cards(std::min(waiter_.deadline(), Clock::now() + kPatienceWithLatecomers));
        }
        return complaint;
      }
      if (!keep_notice_posted()) return duplicate_rank(options_.rank);
      if (waiter_.expired()) return blame_absentees();
      if (Clock::now() >= next_roll_call_) post_who_is_missing();
      waiter_.check_alarm();
    }
    waiter_.set_alarm(kNever, {});
    refresh_cards();
    // A guest complains before it posts its card. One that has just timed out is still listening.
    std::optional<Error> complaint = read_complaint();
    if (complaint && complaint->status == CONVOKE_ERROR_TIMEOUT) return std::nullopt;
    return complaint;
  }

  // Reading in rank order takes one successful request for each rank.
  bool await_cards(Time until) {
    for (; next_ < options_.size; ++next_) {
      if (next_ == options_.rank) continue;
      std::optional<std::string> card = store_.get(keys_.card(next_), until);
      if (!card) return false;
      keep_card(next_, std::move(*card));
    }
    return true;
  }

  // A rank that was restarted while the others were awaited has replaced its card.
  void refresh_cards() {
    for (int rank = 0; rank < options_.size; ++rank) {
      if (rank == options_.rank) continue;
      if (auto card = store_.get(keys_.card(rank), kAtOnce)) keep_card(rank, std::move(*card));
    }
  }

  // It stops at as many as are worth naming, so a slow meeting puts little load on the store.
  void post_who_is_missing() {
    constexpr size_t kMostNamed = 16;
    std::vector<int> absent;
    int rank = next_;
    for (; rank < options_.size && absent.size() < kMostNamed; ++rank) {
      if (!cards_[rank].empty()) continue;
      std::optional<std::string> card = store_.get(keys_.card(rank), kAtOnce);
      card ? keep_card(rank, std::move(*card)) : absent.push_back(rank);
    }
    if (absent.empty()) return;
    missing_ = name_ranks(absent) + (rank < options_.size ? " and perhaps more" : "");
    posted_missing_ = true;
    store_.set(keys_.missing(), missing_);
    next_roll_call_ = from_now(kRollCallInterval);
  }

  void keep_card(int rank, std::string card) {
    check_signed_card(card);
    cards_[rank] = std::move(card);
  }

  std::optional<Error> read_complaint() {
    const std::optional<std::string> bytes = store_.get(keys_.complaint(), kAtOnce);
    if (!bytes) return std::nullopt;
    return decode_complaint(*bytes);
  }

  std::optional<Notice> posted_notice() {
    return decode_notice(store_.get(Keys::notice(), kAtOnce).value_or(""));
  }

  // It may have expired. False if another rank 0 has replaced it.
  bool keep_notice_posted() {
    const std::optional<Notice> posted = posted_notice();
    if (!posted) store_.set(Keys::notice(), encode_notice(notice_));
    if (!posted || posted->job == notice_.job) return true;
    store_.set(Keys(posted->job).complaint(), encode_complaint(duplicate_rank(options_.rank)));
    return false;
  }

  // Gives nothing if the last ranks have come in the nick of time.
  std::optional<Error> blame_absentees() {
    std::vector<int> absent;
    for (; !await_cards(kAtOnce); ++next_) absent.push_back(next_);
    if (absent.empty()) return std::nullopt;
    std::string advice = store_.remark();
    if (advice.empty()) {
      advice =
          "check that every rank starts, with the same CONVOKE_STORE and CONVOKE_SIZE, or "
          "raise CONVOKE_TIMEOUT";
    }
    return Error(CONVOKE_ERROR_TIMEOUT,
                 text("{} never arrived at {} within {}, where the other {} of {} waited: {}",
                      name_ranks(absent), options_.store->describe(), describe(waiter_.elapsed()),
                      options_.size - absent.size(), options_.size, advice),
                 absent);
  }

  // The notice goes first, so a guest that hurries on to its next meeting does not find this one's.
  void announce(const std::string& verdict) {
    const std::optional<Notice> posted = posted_notice();
    if (posted && posted->job == notice_.job) store_.remove(Keys::notice());
    store_.set(keys_.verdict(), verdict);
    if (posted_missing_) if_possible([&] { store_.remove(keys_.missing()); });
  }

  void announce_success() {
    const std::string verdict = encode_verdict(cards_);
    if (verdict.size() > kLargestValue) {
      fail(CONVOKE_ERROR_UNSUPPORTED, "the ranks' addresses take {} bytes, but the limit is {}",
           verdict.size(), kLargestValue);
    }
    announce(verdict);
  }

  // The verdict stays behind, since nobody knows how many have yet to read it.
  void announce_failure(const Error& failure) {
    waiter_.wind_down();
    if_possible([&] {
      announce(encode_verdict(failure));
      store_.remove(keys_.complaint());
      store_.linger(waiter_.request_deadline());
    });
  }

  void see_guests_off() {
    if (store_.transient()) {
      const Time patience = from_now(options_.peer_timeout);
      return store_.linger(std::min(patience, waiter_.request_deadline()));
    }
    if (earlier_) remove_keys_of(*earlier_);
    for (int rank = 1; rank < options_.size; ++rank) {
      const Time until = std::min(Clock::now() + kPatienceWithReceipts, waiter_.request_deadline());
      if (!store_.get(keys_.receipt(rank), until)) return;
      store_.remove(keys_.receipt(rank));
    }
    store_.remove(keys_.verdict());
  }

  // A notice that was still posted is that of a job killed while it met.
  void remove_keys_of(const Notice& dead) {
    const Keys keys(dead.job);
    for (int rank = 1; rank < dead.size; ++rank) store_.remove(keys.card(rank));
    store_.remove(keys.complaint());
    store_.remove(keys.missing());
  }

  const JoinOptions& options_;
  Store& store_;
  Waiter& waiter_;
  std::string& missing_;
  std::vector<std::string> cards_;
  int next_ = 0;  // the first rank whose card is awaited
  Time next_roll_call_ = from_now(kRollCallInterval);
  bool posted_missing_ = false;
  Notice notice_;
  Keys keys_{""};
  std::optional<Notice> earlier_;
};

}  // namespace

Minutes chair(const Attendee& self) { return Chair(self).run(); }

}  // namespace convoke::meeting
