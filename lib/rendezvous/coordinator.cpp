// The coordinator's role in a meeting. meeting.hpp gives the steps.
#include "base/log.hpp"
#include "base/random.hpp"
#include "rendezvous/outsiders.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke::rendezvous {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 100ms;

// A meeting that is bound to fail stays open this long, so that late ranks can learn why.
constexpr Duration kWaitForLateRanks = 1s;

class Coordinator final : public Role {
 public:
  explicit Coordinator(const MeetingContext& self)
      : self_(self),
        options_(self.options),
        store_(self.store),
        clock_(self.clock),
        announcement_{random_bytes(kMeetingIdBytes), kWireVersion, options_.size, self.job_tag,
                      options_.rank},
        keys_(announcement_.id),
        public_announcement_(self),
        tree_(self.links, self.clock, options_, options_.rank),
        entries_(options_.size) {
    entries_[options_.rank] = self.entry;
  }

  Async<JobPtr> run() override {
    self_.awaited = "the other ranks";
    const std::optional<Announcement> earlier = co_await read_announcement();
    co_await store_.set(keys_.entry(options_.rank), encode_entry(self_.entry));
    co_await store_.set(announcement_key_, serialize(announcement_));
    if (!store_.is_transient()) co_await public_announcement_.post();

    co_await collect_entries();
    self_.awaited = "the ranks to connect with each other";
    const JobPtr job = describe_job();
    const Message met = Done();
    co_await post_result(met);

    tree_.pass_down(job, self_.tree_timeout());
    while (!co_await tree_.await_subtree(clock_.now() + kPollInterval)) co_await check_complaint();

    // An announcement that was still posted belongs to a job that was killed while it met.
    if (earlier) co_await remove_keys(Keys(earlier->id), earlier->size);
    co_await remove_keys(keys_, 0);
    co_await store_.remove(keys_.entry(options_.rank));
    co_await public_announcement_.withdraw();
    note_refusal(store_.close());
    co_await tree_.finish();
    co_return job;
  }

  // Each participant removes its entry once it has read the result. If one does not do so in time,
  // the result is left in the store for it.
  Async<> leave(Error error) override {
    const Error failure = as_seen_by_others(error, options_.rank);
    tree_.flood(failure);
    const Message result = failure;
    co_await post_result(result);
    co_await store_.remove(keys_.entry(options_.rank));

    const Time limit = clock_.now() + reconnect_interval(options_.size);
    // Two processes with one rank share an entry, so its removal shows only that the first has
    // left. The second gets the full time.
    const bool has_duplicate = failure.ranks_at_fault.size() == 1 &&
                               failure.message == duplicate_rank(failure.ranks_at_fault[0]).message;
    while (has_duplicate && clock_.now() < limit) {
      co_await self_.pause(limit);
    }
    int rank = 0;
    while (rank < options_.size) {
      const std::optional<std::string> entry = co_await store_.get(keys_.entry(rank), kAtOnce);
      if (clock_.now() >= limit + 500ms) break;
      if (entry) co_await self_.pause(limit + 500ms);
      if (!entry) ++rank;
    }
    co_await public_announcement_.withdraw();
    co_await store_.remove(keys_.complaint());
    if (rank == options_.size) co_await remove_keys(keys_, 0);
  }

 private:
  Async<> collect_entries() {
    Time next_missing_list = clock_.now() + kMissingListInterval;
    while (!co_await await_entries(clock_.now() + kPollInterval)) {
      co_await check_complaint();
      co_await keep_announcement_posted();
      note_refusal(co_await public_announcement_.answer_complaint());
      note_refusal(store_.remark());
      if (is_out_of_time_ || clock_.expired()) co_await fail_if_missing();
      if (clock_.now() < next_missing_list) continue;
      co_await post_who_is_missing();
      next_missing_list = clock_.now() + kMissingListInterval;
    }
    // Reads every entry again, since a rank that has restarted meanwhile has replaced its own.
    for (int rank = 0; rank < options_.size;)
      rank += std::max(1, co_await read_from(rank, kAtOnce));
    co_await check_complaint();  // a rank posts its complaint before its entry
  }

  // Reading in rank order takes one successful request for each rank, or for each block.
  Async<bool> await_entries(Time until) {
    until = std::min(until, clock_.deadline());
    while (next_ < options_.size) {
      if (!entries_[next_]) co_await read_from(next_, until);
      if (entries_[next_]) {
        ++next_;
      } else if (clock_.now() >= until) {
        co_return false;
      } else {
        co_await self_.pause(until);
      }
    }
    co_return true;
  }

  // Reads one rank's entry, or the block that starts with it, and returns how many entries that
  // gave. At the start of a block, it waits only for the whole block.
  Async<int> read_from(int rank, Time until) {
    if (rank == options_.rank) co_return 1;
    network::AddressTable found;
    if (self_.leads_block(rank)) found = co_await self_.read_addresses(keys_.block(rank), until);
    if (found.size() == 0 && (!self_.leads_block(rank) || until == kAtOnce)) {
      found = co_await self_.read_addresses(keys_.entry(rank), until);
    }
    const int count = std::min(found.size(), options_.size - rank);
    for (int index = 0; index < count; ++index) entries_[rank + index] = found[index];
    co_return count;
  }

  Async<std::vector<int>> find_missing(size_t most) {
    std::vector<int> absent;
    for (int rank = next_; rank < options_.size && absent.size() < most; ++rank) {
      if (!entries_[rank]) co_await read_from(rank, kAtOnce);
      if (!entries_[rank]) absent.push_back(rank);
    }
    co_return absent;
  }

  // It stops after as many ranks as a message would name, so a slow meeting puts little load on the
  // store.
  Async<> post_who_is_missing() {
    constexpr size_t kMostNamed = 16;
    const std::vector<int> absent = co_await find_missing(kMostNamed);
    if (absent.empty()) co_return;
    self_.awaited = name_ranks(absent) + (absent.size() == kMostNamed ? " and perhaps more" : "");
    co_await store_.set(keys_.missing(), self_.awaited);
  }

  // Throws, unless the last ranks have just come.
  Async<> fail_if_missing() {
    const std::vector<int> absent = co_await find_missing(kLargestJob);
    if (absent.empty()) co_return;
    const std::string advice =
        !refusal_.empty()
            ? refusal_
            : "check that every rank starts, with the same CONVOKE_STORE, CONVOKE_JOB "
              "and CONVOKE_SIZE, or raise CONVOKE_TIMEOUT";
    throw Error(CONVOKE_ERROR_TIMEOUT,
                text("{} never arrived at {} within {}, where the other {} of {} waited: {}",
                     name_ranks(absent), options_.store->describe(), describe(clock_.elapsed()),
                     options_.size - absent.size(), options_.size, advice),
                absent);
  }

  // A complaint that blames nobody means that its participant has run out of time. That one is
  // still waiting, to be told who is missing.
  Async<> check_complaint() {
    const std::optional<std::string> bytes = co_await store_.get(keys_.complaint(), kAtOnce);
    if (!bytes) co_return;
    const Error complaint = decode_complaint(*bytes);
    is_out_of_time_ = complaint.ranks_at_fault.empty();
    if (is_out_of_time_) co_return;
    if (complaint.status == CONVOKE_ERROR_MISMATCH) {
      co_await await_entries(clock_.now() + kWaitForLateRanks);
    }
    throw Error(complaint);
  }

  void note_refusal(std::string clause) {
    if (clause.empty()) return;
    if (refusal_.empty()) log(CONVOKE_LOG_WARNING, "{}", clause);
    refusal_ = std::move(clause);
  }

  Async<std::optional<Announcement>> read_announcement() {
    const std::optional<std::string> bytes = co_await store_.get(announcement_key_, kAtOnce);
    co_return Announcement::decode(bytes);
  }

  // The announcement may have expired, or another rank 0 may have replaced it.
  Async<> keep_announcement_posted() {
    const std::optional<Announcement> posted = co_await read_announcement();
    if (!posted) {
      co_await store_.set(keys_.entry(options_.rank), encode_entry(self_.entry));
      co_await store_.set(announcement_key_, serialize(announcement_));
    } else if (posted->id != announcement_.id) {
      const Error duplicate = duplicate_rank(options_.rank);
      co_await store_.set(Keys(posted->id).complaint(), encode_complaint(duplicate));
      throw Error(duplicate);
    }
  }

  JobPtr describe_job() const {
    const auto job = std::make_shared<JobDescription>();
    job->id = deserialize<uint64_t>(random_bytes(8));
    job->key = random_bytes(32);
    for (const auto& entry : entries_) job->addresses.add(entry.value_or(self_.entry));
    if (const size_t bytes = encode_message(job).size(); bytes > network::kLargestTable) {
      fail(CONVOKE_ERROR_UNSUPPORTED, "the ranks' addresses take {} bytes, but the limit is {}",
           bytes, network::kLargestTable);
    }
    return job;
  }

  // The announcement is removed first, so a rank that goes straight on to its next meeting does not
  // find it.
  Async<> post_result(const Message& result) {
    const std::optional<Announcement> posted = co_await read_announcement();
    if (posted && posted->id == announcement_.id) co_await store_.remove(announcement_key_);
    co_await store_.set(keys_.result(), encode_message(result));
  }

  Async<> remove_keys(const Keys& keys, int entries) {
    for (int rank = 0; rank < entries; ++rank) {
      co_await store_.remove(keys.entry(rank));
      if (self_.leads_block(rank)) co_await store_.remove(keys.block(rank));
    }
    co_await store_.remove(keys.complaint());
    co_await store_.remove(keys.missing());
    co_await store_.remove(keys.result());
  }

  const MeetingContext& self_;
  const JoinOptions& options_;
  Store& store_;
  const MeetingClock& clock_;
  const std::string announcement_key_ = Keys::announcement(self_.job_tag);
  const Announcement announcement_;
  const Keys keys_;
  PublicAnnouncement public_announcement_;
  Tree tree_;

  std::vector<std::optional<network::AddressEntry>> entries_;
  int next_ = 0;  // the first rank whose entry is awaited
  bool is_out_of_time_ = false;
  std::string refusal_;  // the latest reason for turning a process away
};

}  // namespace

std::unique_ptr<Role> make_coordinator(const MeetingContext& self) {
  return std::make_unique<Coordinator>(self);
}

}  // namespace convoke::rendezvous
