// The role of every rank but the coordinator in a meeting. meeting.hpp gives the steps.
#include "base/log.hpp"
#include "base/parse.hpp"
#include "network/neighbours.hpp"
#include "rendezvous/outsiders.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke::rendezvous {
namespace {

using namespace std::chrono_literals;

// The pause between a rank's polls, for each rank of the job, which bounds the load on the store.
// The result is polled less often than the announcement, since the table normally comes by the
// tree.
constexpr Duration kAnnouncementSpacing = 25us;
constexpr Duration kResultSpacing = 200us;

constexpr Duration kWarnWhenLeftOutFor = 2s;
constexpr Duration kLongestPollInterval = 500ms;

// A participant's attempt to join the meeting of one announcement.
class Participation {
 public:
  Participation(const MeetingContext& self, Announcement announcement)
      : self_(self),
        options_(self.options),
        store_(self.store),
        clock_(self.clock),
        announcement_(std::move(announcement)),
        keys_(announcement_.id),
        tree_(self.links, clock_, options_, announcement_.coordinator % options_.size) {}

  const Announcement& announcement() const { return announcement_; }

  // Returns null if the announcement turns out to be for another meeting.
  Async<JobPtr> run() {
    // The caller's `remove` may have left the announcement of a finished meeting in place.
    if (options_.store->kind == StoreAddress::Kind::custom) {
      const std::optional<std::string> result = co_await store_.get(keys_.result(), kAtOnce);
      if (result) co_return nullptr;
    }
    if (is_invited() && announcement_.size != options_.size) {
      const std::string message = describe_sizes() + ": give every rank the same CONVOKE_SIZE";
      const Error mismatch(CONVOKE_ERROR_MISMATCH, message, {options_.rank});
      co_await complain(mismatch);
    }
    if (is_invited()) co_await store_.set(keys_.entry(options_.rank), own_entry_);
    const bool has_met = co_await await_result();
    if (!has_met || !is_invited()) {
      co_await withdraw();
      co_return nullptr;
    }

    self_.awaited = "the ranks to connect with each other";
    co_await await_job();
    const JobPtr job = tree_.job();
    if (job->addresses.size() != options_.size || job->addresses[options_.rank] != self_.entry) {
      throw duplicate_rank(options_.rank);
    }
    store_.go_idle();
    tree_.pass_down(job, self_.tree_timeout());
    co_await tree_.await_subtree(kNever);
    if (!store_.is_transient()) co_await withdraw();
    store_.close();
    co_await tree_.finish();
    co_return job;
  }

  // Removing the announcement keeps this rank's next try out of the meeting that it has just
  // failed.
  Async<> leave(const Error& error) {
    if (!is_invited()) co_return;
    const Error failure = as_seen_by_others(error, options_.rank);
    tree_.flood(failure);
    if (!has_read_failure_ && !tree_.has_heard_of_failure()) {
      co_await store_.remove(announcement_key_);
      co_await complain(failure);
      has_complained_ = false;  // so that `withdraw` leaves the complaint for the coordinator
    }
    co_await withdraw();
  }

 private:
  // A rank beyond the announced size may just be early for a later meeting, so it only watches.
  bool is_invited() const { return options_.rank < announcement_.size; }

  Async<bool> await_result() {
    Time limit = clock_.deadline();
    Time next_poll = clock_.now() + 20ms;
    for (tree_.receive(); !tree_.job(); tree_.receive()) {
      bool is_over = false;
      if (clock_.now() >= limit) {
        is_over = limit != clock_.deadline() || !is_invited();
        limit = clock_.now() + 2 * clock_.longest_answer();  // to hear who is missing
        const Error out_of_time(CONVOKE_ERROR_TIMEOUT, "");
        if (!is_over && !has_complained_) co_await complain(out_of_time);
      } else if (clock_.now() >= next_poll) {
        is_over = co_await poll_store();
        next_poll =
            clock_.now() + std::clamp<Duration>(clock_.elapsed(), 20ms, kLongestPollInterval);
      }
      const Time until = is_over ? kAtOnce : std::min(limit, next_poll);
      const bool has_met = co_await read_result(until);
      if (has_met || is_over) co_return has_met;
      const Duration spacing = self_.leads_block(options_.rank) ? 0us : kResultSpacing;
      co_await self_.pause(until, spacing);
    }
    co_return true;
  }

  // False if there is no result yet. It throws a result that is a failure.
  Async<bool> read_result(Time until) {
    const std::optional<std::string> bytes = co_await store_.get(keys_.result(), until);
    if (!bytes) co_return false;
    const Message result = decode_message(*bytes);
    const auto* failure = std::get_if<Error>(&result);
    if (failure != nullptr && (is_invited() || failure->status == CONVOKE_ERROR_MISMATCH)) {
      has_read_failure_ = true;
      throw with_own_attempts(*failure);
    }
    co_return true;
  }

  // If the failure blames this rank for being unreachable, adds why its own dial to its parent
  // failed.
  Error with_own_attempts(Error failure) const {
    const std::optional<Error> own = self_.links.find_unreached({tree_.parent()});
    if (own && std::ranges::count(failure.ranks_at_fault, options_.rank) > 0) {
      failure.message += ". " + own->message;
    }
    return failure;
  }

  // The periodic checks while this rank waits. Returns whether another meeting has been announced.
  Async<bool> poll_store() {
    const std::optional<std::string> bytes = co_await store_.get(announcement_key_, kAtOnce);
    const std::optional<Announcement> posted = Announcement::decode(bytes);
    if (posted && posted->id != announcement_.id) co_return true;
    if (!is_invited()) {
      warn_if_left_out();
    } else if (posted && !has_complained_) {
      co_await keep_entry_posted();
      if (self_.leads_block(options_.rank)) co_await collect_block();
      if (clock_.now() >= next_missing_list_) co_await read_who_is_missing();
    }
    co_return false;
  }

  // The entry may have expired. If it has been replaced, another live process has this rank.
  Async<> keep_entry_posted() {
    const std::string key = keys_.entry(options_.rank);
    const std::optional<std::string> posted = co_await store_.get(key, kAtOnce);
    const Error duplicate = duplicate_rank(options_.rank);
    if (!posted) co_await store_.set(key, own_entry_);
    if (posted && *posted != own_entry_) co_await complain(duplicate);
  }

  // A block is collected again every kMissingListInterval, in case one of its ranks has restarted.
  Async<> collect_block() {
    const int count = std::min(kBlockSize, options_.size - options_.rank);
    if (block_.size() == count) co_return;
    while (block_.size() < count) {
      const network::AddressTable found =
          co_await self_.read_addresses(keys_.entry(options_.rank + block_.size()), kAtOnce);
      if (found.size() == 0) co_return;
      block_.add(found[0]);
    }
    co_await store_.set(keys_.block(options_.rank), serialize(block_));
  }

  // With no list of missing ranks, the announcement may be a dead job's, so this rank goes on
  // saying that it waits for the coordinator.
  Async<> read_who_is_missing() {
    constexpr size_t kLongestList = 400;
    next_missing_list_ = clock_.now() + kMissingListInterval;
    block_ = {};
    const std::optional<std::string> names = co_await store_.get(keys_.missing(), kAtOnce);
    if (!names) co_return;
    self_.awaited = text("{}, as {} last reported", parse::printable(*names, kLongestList),
                         name_coordinator(options_));
  }

  std::string describe_sizes() const {
    return text("rank {} has a size of {}, but rank 0 has a size of {}", options_.rank,
                options_.size, announcement_.size);
  }

  void warn_if_left_out() {
    if (clock_.now() - began_ < kWarnWhenLeftOutFor || std::exchange(has_warned_, true)) return;
    log(CONVOKE_LOG_WARNING,
        "{}, which leaves it out: it waits for a later meeting. If none is meant to follow, give "
        "every rank the same CONVOKE_SIZE",
        describe_sizes());
  }

  // Waits for the table, and dials the parent if that has not dialled first. If the meeting ends
  // without this process, another process had its rank.
  Async<> await_job() {
    store_.go_idle();
    if (!tree_.job()) co_await self_.links.wait(clock_.now() + network::head_start(options_.size));
    if (tree_.receive(); tree_.job()) co_return;

    std::optional<std::string> posted;
    try {
      posted = co_await store_.get(keys_.entry(options_.rank), kAtOnce);
    } catch (const Error& error) {
      if (error.status != CONVOKE_ERROR_PEER_LOST) throw;
    }
    if (posted != own_entry_) throw duplicate_rank(options_.rank);
    const network::AddressTable parent =
        co_await self_.read_addresses(keys_.entry(tree_.parent()), kAtOnce);
    if (parent.size() > 0) self_.links.dial(tree_.parent(), parent[0]);

    // Long enough for the ranks higher in the tree to time out first, and report what is wrong.
    const Time limit = std::min(after(clock_.request_deadline(), clock_.longest_answer()),
                                clock_.now() + 3 * self_.tree_timeout());
    for (tree_.receive(); !tree_.job(); tree_.receive()) {
      const bool is_open = co_await read_result(kAtOnce);
      if (!is_open) throw duplicate_rank(options_.rank);
      if (clock_.now() >= limit) {
        const std::vector<int> parents = {tree_.parent()};
        throw self_.links.find_unreached(parents).value_or(
            Error(CONVOKE_ERROR_TIMEOUT,
                  text("{} never passed the ranks' addresses on", name_ranks(parents)), parents));
      }
      co_await self_.pause(limit, kResultSpacing);
    }
  }

  Async<> complain(const Error& complaint) {
    has_complained_ = true;
    return store_.set(keys_.complaint(), encode_complaint(complaint));
  }

  Async<> withdraw() {
    if (!is_invited()) co_return;
    if (has_complained_) co_await store_.remove(keys_.complaint());
    if (self_.leads_block(options_.rank)) co_await store_.remove(keys_.block(options_.rank));
    co_await store_.remove(keys_.entry(options_.rank));
  }

  const MeetingContext& self_;
  const JoinOptions& options_;
  Store& store_;
  const MeetingClock& clock_;
  const std::string announcement_key_ = Keys::announcement(self_.job_tag);
  const std::string own_entry_ = encode_entry(self_.entry);
  const Announcement announcement_;
  const Keys keys_;
  Tree tree_;

  const Time began_ = clock_.now();
  Time next_missing_list_ = began_ + kMissingListInterval;
  network::AddressTable block_;
  bool has_complained_ = false;
  bool has_warned_ = false;
  bool has_read_failure_ = false;
};

class Participant final : public Role {
 public:
  explicit Participant(const MeetingContext& self) : self_(self), outsider_(self) {}

  Async<JobPtr> run() override {
    const MeetingClock& clock = self_.clock;
    std::optional<Announcement> last;
    std::string remark;
    Time next_look = clock.now() + 1s;
    do {
      self_.awaited = name_coordinator(self_.options) + (remark.empty() ? "" : " (" + remark + ")");
      const Time until = std::min(clock.deadline(), next_look);
      const std::optional<std::string> bytes =
          co_await self_.store.get(Keys::announcement(self_.job_tag), until);
      const std::optional<Announcement> posted = Announcement::decode(bytes);
      if (posted && (!last || last->id != posted->id)) {
        last = posted;
        co_await outsider_.withdraw();
        const JobPtr job = co_await participation_.emplace(self_, *posted).run();
        if (job) co_return job;
        participation_.reset();
      } else if (clock.now() >= next_look) {
        remark = co_await outsider_.look();
        next_look = clock.now() + kLongestPollInterval;
      } else {
        co_await self_.pause(until, kAnnouncementSpacing);
      }
    } while (!clock.expired());

    if (last && last->size != self_.options.size) {
      remark = text("the last meeting there had a size of {}, but this rank's is {}", last->size,
                    self_.options.size);
    }
    if (remark.empty()) remark = self_.store.remark();
    throw Error(CONVOKE_ERROR_TIMEOUT,
                text("{} never arrived at {} within {}, or left without this rank: check that it "
                     "starts with the same CONVOKE_STORE and that no other process has this rank, "
                     "or raise CONVOKE_TIMEOUT{}{}",
                     name_coordinator(self_.options), self_.options.store->describe(),
                     describe(clock.elapsed()), remark.empty() ? "" : "; ", remark),
                {0});
  }

  Async<> leave(Error error) override {
    if (participation_) co_await participation_->leave(error);
    co_await outsider_.withdraw();
  }

 private:
  const MeetingContext& self_;
  Outsider outsider_;
  std::optional<Participation> participation_;
};

}  // namespace

std::unique_ptr<Role> make_participant(const MeetingContext& self) {
  return std::make_unique<Participant>(self);
}

}  // namespace convoke::rendezvous
