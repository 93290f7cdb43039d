// The ways to make a communicator. Every member derives the same group id on its own.
#include <algorithm>
#include <numeric>

#include "communicator/communicator.hpp"
#include "communicator/waiting.hpp"
#include "os/descriptor_limit.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke {
namespace {

struct SplitChoice {
  int32_t color;
  int32_t key;
};

std::vector<int> ranks_of_color(std::span<const SplitChoice> choices, int color) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(choices); ++rank) {
    if (choices[rank].color == color) ranks.push_back(rank);
  }
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](int a, int b) { return choices[a].key < choices[b].key; });
  return ranks;
}

// Half, so that a pair whose link stays down still has time to move to another transport.
Duration longest_flap(Duration peer_timeout) {
  return (peer_timeout == kForever ? JoinOptions().peer_timeout : peer_timeout) / 2;
}

// A split may succeed on other ranks and fail on this one. They must not wait for it in its part.
class PromisedGroup {
 public:
  PromisedGroup(std::weak_ptr<Job> job, GroupId id) : job_(std::move(job)), id_(id) {}
  PromisedGroup(const PromisedGroup&) = delete;
  PromisedGroup& operator=(const PromisedGroup&) = delete;
  ~PromisedGroup() {
    if (const std::shared_ptr<Job> job = job_.lock()) job->post(&Membership::close_group, id_);
  }

  GroupId id() const { return id_; }
  void mark_kept() { job_.reset(); }

 private:
  std::weak_ptr<Job> job_;
  GroupId id_;
};

}  // namespace

Communicator::Ptr Communicator::create(const Settings& settings, const std::stop_token& stop) {
  std::shared_ptr<Trace> trace;
  if (!settings.trace_file.empty()) trace = Trace::open(settings.trace_file, settings.join.rank);
  Ptr communicator = join(settings, settings.join.timeout, trace, stop);
  if (trace) trace->keep();
  return communicator;
}

Communicator::Ptr Communicator::join(const Settings& settings, Duration timeout,
                                     std::shared_ptr<Trace> trace, const std::stop_token& stop) {
  os::free_descriptor_reserve();
  ClusterFile cluster;
  if (!settings.topology_file.empty()) cluster = read_cluster_file(settings.topology_file);
  JoinOptions options = settings.join;
  options.timeout = timeout;
  options.management_interfaces = cluster.management_interfaces;
  RdmaOptions rdma = settings.rdma;
  rdma.management_interfaces = cluster.management_interfaces;
  rdma.longest_flap = longest_flap(options.peer_timeout);
  options.transports =
      usable_transports(options.transports, settings.transports_named, rdma, options.encryption);
  const std::shared_ptr<Job> job =
      Job::join(options, gather_local_facts(settings, options, cluster), stop);
  auto family = std::make_shared<Family>(Family{
      settings, std::move(trace), job, SharedFacts(job->members(), settings, std::move(cluster)),
      rdma, options.transports.has_rdma()});
  std::vector<MemberId> everyone(job->members().size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return std::make_shared<Communicator>(std::move(family), kRootGroup, std::move(everyone));
}

Communicator::Ptr Communicator::make_child(GroupId id, std::span<const int> ranks) const {
  std::vector<MemberId> members;
  for (const int rank : ranks) members.push_back(members_[rank]);
  return std::make_shared<Communicator>(family_, id, std::move(members));
}

std::shared_ptr<Request> Communicator::split(int color, int key, const CallOptions& options,
                                             std::function<void(Ptr)> deliver) {
  if (color < 0 && color != CONVOKE_NO_COLOR) {
    refuse("color {} is negative, and is not CONVOKE_NO_COLOR", color);
  }
  return submit<CollectiveTask>(*collectives_, options, [&](CollectiveTask& task) {
    const auto choices = std::make_shared<std::vector<SplitChoice>>(size());
    (*choices)[rank_] = {color, key};
    prepare(task,
            {.operation = Operation::allgather,
             .send = {&(*choices)[rank_]},
             .recv = {choices->data()},
             .count = sizeof(SplitChoice)},
            options);
    task.call.operation = Operation::split;
    const GroupId id = mix(mix(mix(id_, "split"), collectives_made() + 1), color);
    const auto part = std::make_shared<PromisedGroup>(family_->job, id);
    task.on_success = [this, choices, color, part, deliver = std::move(deliver)] {
      if (color != CONVOKE_NO_COLOR)
        deliver(make_child(part->id(), ranks_of_color(*choices, color)));
      part->mark_kept();
    };
    return sizeof(SplitChoice);
  });
}

Communicator::Ptr Communicator::subgroup(std::span<const int> ranks, uint64_t tag) {
  std::vector<bool> listed(size());
  GroupId id = mix(mix(id_, "subgroup"), tag);
  for (const int rank : ranks) {
    check_rank("member", rank, size());
    if (listed[rank]) refuse("member {} is listed twice", rank);
    listed[rank] = true;
    id = mix(id, rank);
  }
  if (!listed[rank_]) refuse("only members make a subgroup, and the caller ({}) is not one", rank_);
  return make_child(next_id_like(id), ranks);
}

GroupId Communicator::next_id_like(GroupId id) {
  const std::lock_guard lock(mutex_);
  return mix(id, subgroups_made_[id]++);
}

Communicator::Maker Communicator::prepare_shrink(std::span<const int> exclude,
                                                 const CallOptions& options) {
  for (const int rank : exclude) check_rank("excluded rank", rank, size());
  const std::lock_guard lock(mutex_);
  return [this, excluded = std::vector(exclude.begin(), exclude.end()),
          deadline = from_now(timeout_of(options)),
          aborted = next_abort_.get_token()](const std::stop_token& stop) {
    return shrink(excluded, deadline, EitherStop(stop, aborted).token());
  };
}

Communicator::Ptr Communicator::shrink(const std::vector<int>& exclude, Time deadline,
                                       const std::stop_token& stop) {
  Job& job = *family_->job;
  auto [id, members] = await_answer<Survivors>(
      "shrink", stop,
      [&](ShrinkCallback done) {
        job.post(&Membership::shrink, id_, exclude, deadline, std::move(done));
      },
      [&] { job.post(&Membership::abandon_shrink, id_); });
  return std::make_shared<Communicator>(family_, id, std::move(members));
}

// The grown group is a new job, so old ranks and newcomers meet in just the same way.
Communicator::Maker Communicator::prepare_grow(int new_size,
                                               std::shared_ptr<const StoreAddress> store,
                                               const CallOptions& options) {
  if (new_size < size()) refuse("size {} is less than the present size, {}", new_size, size());
  check_usable();
  Settings settings = family_->settings;
  settings.join.rank = rank_;
  settings.join.size = new_size;
  settings.join.launch = {};
  settings.join.job = settings.given_job;  // newcomers come from another launch
  if (store) settings.join.store = std::move(store);
  if (!settings.join.store) refuse("growing needs a store: pass one, or set CONVOKE_STORE");
  settings.join.local = settings.join.store->implies_one_host();  // newcomers may be anywhere
  const GroupId twin_id = next_id_like(mix(id_, "grow"));
  const std::lock_guard lock(mutex_);
  return [this, settings, twin_id, timeout = timeout_of(options),
          aborted = next_abort_.get_token()](const std::stop_token& stop) {
    // The present ranks share their fate in a twin, so that a failed grow leaves this one usable.
    Communicator twin(family_, twin_id, members_);
    const EitherStop either(stop, aborted);
    const std::stop_callback on_abort(either.token(), [&] { twin.abort(); });
    Ptr grown = twin.join_together(*this, settings, timeout);
    twin.collective({.operation = Operation::barrier}, {.timeout = timeout});
    return grown;
  };
}

// The meeting ends, on every rank and for the same cause, as soon as one rank cannot finish it.
Communicator::Ptr Communicator::join_together(const Communicator& parent, const Settings& settings,
                                              Duration timeout) {
  constexpr Duration kTimeToHearWhy = std::chrono::milliseconds(300);
  const std::stop_callback on_trouble(parent.trouble_.token(),
                                      [&] { announce(*parent.trouble_.cause()); });
  try {
    return join(settings, timeout, family_->trace, trouble_.token());
  } catch (...) {
    const Error error = current_error();
    // Meanwhile the others get the same answer from the store, if it has one for all.
    trouble_.wait_for(kTimeToHearWhy);
    announce(trouble_.cause().value_or(error));
    // The store knows only that a rank walked out or vanished, not why.
    if (error.status != CONVOKE_ERROR_ABORTED && error.status != CONVOKE_ERROR_PEER_LOST) throw;
    throw Error(*failure());
  }
}

}  // namespace convoke
