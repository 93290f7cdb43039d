// A group of ranks, and the calls that it makes. Part of convoke.hpp.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../convoke.h"
#include "buffer.hpp"
#include "error.hpp"
#include "operator.hpp"
#include "request.hpp"
#include "store.hpp"

namespace convoke {
inline namespace v1 {

// What it leaves out comes from the environment.
struct Config {
  std::optional<int> rank = {};
  int size = 0;
  const Store* store = nullptr;
  std::vector<std::pair<std::string, std::string>> settings = {};
  Request* request = nullptr;  // makes the creation asynchronous
};

// Counts come from the buffers' lengths. Buffers whose lengths or types do not fit together are
// refused as the library refuses arguments: the collective still takes its turn.
class Communicator {
 public:
  Communicator() = default;
  explicit Communicator(convoke_comm* adopted) {
    if (adopted != nullptr) handle_.reset(adopted, convoke_comm_destroy);
  }
  Communicator(Communicator&&) noexcept = default;
  Communicator& operator=(Communicator&&) noexcept = default;

  static Communicator create(const Config& config = {}) {
    std::vector<convoke_setting> settings;
    settings.reserve(config.settings.size());
    for (const auto& [name, value] : config.settings) {
      settings.push_back({name.c_str(), value.c_str()});
    }
    convoke_comm_config raw = CONVOKE_COMM_CONFIG_INIT;
    if (config.rank) raw.flags |= CONVOKE_CONFIG_RANK;
    raw.rank = config.rank.value_or(0);
    raw.size = config.size;
    raw.store = config.store != nullptr ? config.store->handle() : nullptr;
    raw.settings = settings.data();
    raw.setting_count = settings.size();
    raw.request = Request::slot_in(config.request);
    convoke_comm* comm = nullptr;
    detail::check(convoke_comm_create(&raw, &comm));
    return Communicator(comm);
  }

  // False once moved from, and after a split with CONVOKE_NO_COLOR.
  explicit operator bool() const { return handle_ != nullptr; }
  convoke_comm* handle() const { return handle_.get(); }
  int rank() const { return convoke_comm_rank(handle()); }
  int size() const { return convoke_comm_size(handle()); }

  Communicator split(int color, int key, const Options& options = {}) {
    return derive(convoke_comm_split, options, color, key);
  }
  Communicator subgroup(std::span<const int> members, uint64_t tag = 0,
                        const Options& options = {}) {
    return derive(convoke_comm_subgroup, options, members.data(), members.size(), tag);
  }
  Communicator shrink(std::span<const int> exclude = {}, const Options& options = {}) {
    return derive(convoke_comm_shrink, options, exclude.data(), exclude.size());
  }
  Communicator grow(int size, const Store* store = nullptr, const Options& options = {}) {
    return derive(convoke_comm_grow, options, size, store != nullptr ? store->handle() : nullptr);
  }
  // Whether every rank's step succeeded. The second form can be asynchronous.
  [[nodiscard]] bool agree(bool ok) {
    int answer = ok ? 1 : 0;
    agree(answer, {});
    return answer != 0;
  }
  void agree(int& ok, const Options& options) { call(convoke_comm_agree, options, &ok); }
  void abort() { detail::check(convoke_comm_abort(handle())); }

  // What made the communicator unusable, if anything has.
  std::optional<Error> failure() const {
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    detail::check(convoke_comm_outcome(handle(), &outcome));
    return detail::failure_in(outcome);
  }

  void barrier(const Options& options = {}) { call(convoke_barrier, options); }

  void broadcast(Output buffer, int root, const Options& options = {}) {
    call(convoke_broadcast, options, buffer.data, buffer.count, buffer.dtype, root);
  }

  void allreduce(Input send, Output recv, convoke_op op, const Options& options = {}) {
    expect("allreduce's recv", recv, send.count, send.dtype, options);
    call(convoke_allreduce, options, send.data, recv.data, send.count, send.dtype, op);
  }

  void reduce(Input send, Output recv, convoke_op op, int root, const Options& options = {}) {
    if (rank() == root) expect("reduce's recv", recv, send.count, send.dtype, options);
    call(convoke_reduce, options, send.data, recv.data, send.count, send.dtype, op, root);
  }

  void scan(Input send, Output recv, convoke_op op, const Options& options = {}) {
    expect("scan's recv", recv, send.count, send.dtype, options);
    call(convoke_scan, options, send.data, recv.data, send.count, send.dtype, op);
  }

  void reduce_scatter(Input send, Output recv, convoke_op op, const Options& options = {}) {
    expect("reduce_scatter's send", send, recv.count * ranks(), recv.dtype, options);
    call(convoke_reduce_scatter, options, send.data, recv.data, recv.count, recv.dtype, op);
  }

  void reduce_scatterv(Input send, Blocks blocks, Output recv, convoke_op op,
                       const Options& options = {}) {
    expect("reduce_scatterv's send", send, blocks, send.dtype, options);
    expect("reduce_scatterv's recv", recv, own_count(blocks), send.dtype, options);
    call(convoke_reduce_scatterv, options, send.data, blocks.counts.data(), offsets(blocks),
         recv.data, send.dtype, op);
  }

  void allgather(Input send, Output recv, const Options& options = {}) {
    expect("allgather's recv", recv, send.count * ranks(), send.dtype, options);
    call(convoke_allgather, options, send.data, recv.data, send.count, send.dtype);
  }

  void allgatherv(Input send, Output recv, Blocks blocks, const Options& options = {}) {
    expect("allgatherv's recv", recv, blocks, recv.dtype, options);
    expect("allgatherv's send", send, own_count(blocks), recv.dtype, options);
    call(convoke_allgatherv, options, send.data, recv.data, blocks.counts.data(), offsets(blocks),
         recv.dtype);
  }

  void gather(Input send, Output recv, int root, const Options& options = {}) {
    if (rank() == root) expect("gather's recv", recv, send.count * ranks(), send.dtype, options);
    call(convoke_gather, options, send.data, recv.data, send.count, send.dtype, root);
  }

  void gatherv(Input send, Output recv, Blocks blocks, int root, const Options& options = {}) {
    if (rank() == root) expect("gatherv's recv", recv, blocks, send.dtype, options);
    call(convoke_gatherv, options, send.data, send.count, recv.data, blocks.counts.data(),
         offsets(blocks), send.dtype, root);
  }

  void scatter(Input send, Output recv, int root, const Options& options = {}) {
    if (rank() == root) expect("scatter's send", send, recv.count * ranks(), recv.dtype, options);
    call(convoke_scatter, options, send.data, recv.data, recv.count, recv.dtype, root);
  }

  void scatterv(Input send, Blocks blocks, Output recv, int root, const Options& options = {}) {
    if (rank() == root) expect("scatterv's send", send, blocks, recv.dtype, options);
    call(convoke_scatterv, options, send.data, blocks.counts.data(), offsets(blocks), recv.data,
         recv.count, recv.dtype, root);
  }

  void alltoall(Input send, Output recv, const Options& options = {}) {
    if (send.count % ranks() != 0) {
      refuse("alltoall's send does not divide into one equal block a rank", options);
    }
    expect("alltoall's recv", recv, send.count, send.dtype, options);
    call(convoke_alltoall, options, send.data, recv.data, send.count / ranks(), send.dtype);
  }

  void alltoallv(Input send, Blocks send_blocks, Output recv, Blocks recv_blocks,
                 const Options& options = {}) {
    const convoke_dtype dtype = send.dtype != convoke_dtype{} ? send.dtype : recv.dtype;
    expect("alltoallv's send", send, send_blocks, dtype, options);
    expect("alltoallv's recv", recv, recv_blocks, dtype, options);
    call(convoke_alltoallv, options, send.data, send_blocks.counts.data(), offsets(send_blocks),
         recv.data, recv_blocks.counts.data(), offsets(recv_blocks), dtype);
  }

  void send(Input buffer, int destination, int tag, const Options& options = {}) {
    call(convoke_send, options, buffer.data, buffer.count, buffer.dtype, destination, tag);
  }

  void recv(Output buffer, int source, int tag, const Options& options = {}) {
    call(convoke_recv, options, buffer.data, buffer.count, buffer.dtype, source, tag, nullptr);
  }

  // Like the buffer, the envelope must last until the receive has ended.
  void recv(Output buffer, int source, int tag, convoke_envelope& envelope,
            const Options& options = {}) {
    envelope = CONVOKE_ENVELOPE_INIT;
    call(convoke_recv, options, buffer.data, buffer.count, buffer.dtype, source, tag, &envelope);
  }

  // `combine` takes two elements and gives one. If it throws, or the operator is used on another
  // type, the communicator fails.
  template <Element T, std::invocable<const T&, const T&> Combine>
  Operator make_operator(Combine combine, bool commutes) {
    Operator op(handle_);
    op.state_->combine = [combine](const void* left, const void* right, void* out, size_t count,
                                   convoke_dtype dtype) {
      if (dtype != kDtype<T>) return CONVOKE_ERROR_INVALID_ARGUMENT;
      const T* lefts = static_cast<const T*>(left);
      std::transform(lefts, lefts + count, static_cast<const T*>(right), static_cast<T*>(out),
                     combine);
      return CONVOKE_OK;
    };
    const convoke_reduce_fn forward = [](void* state, auto... arguments) {
      return detail::guarded(
          [&] { return static_cast<Operator::State*>(state)->combine(arguments...); });
    };
    detail::check(convoke_op_create(handle(), forward, op.state_.get(), commutes, &op.state_->id));
    return op;
  }

  template <Element T>
  Operator make_prescaled_sum(T factor) {
    Operator op(handle_);
    detail::check(convoke_op_create_prescaled_sum(handle(), &factor, kDtype<T>, &op.state_->id));
    return op;
  }

  convoke_peer_info peer_info(int rank) const {
    convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
    detail::check(convoke_comm_peer_info(handle(), rank, &info));
    return info;
  }

  uint64_t counter(convoke_counter which, int peer = CONVOKE_ALL_PEERS,
                   convoke_transport transport = CONVOKE_TRANSPORT_NONE) const {
    uint64_t value = 0;
    detail::check(convoke_comm_counter(handle(), which, peer, transport, &value));
    return value;
  }

 private:
  static convoke_options lower(const Options& options) {
    convoke_options raw = CONVOKE_OPTIONS_INIT;
    if (options.exact) raw.flags |= CONVOKE_OPTION_EXACT;
    if (options.one_kernel) raw.flags |= CONVOKE_OPTION_ONE_KERNEL;
    if (options.stream) {
      raw.flags |= options.stream_waits ? CONVOKE_OPTION_STREAM : CONVOKE_OPTION_AFTER_STREAM;
    }
    raw.request = Request::slot_in(options.request);
    raw.timeout_ms = options.timeout.count();
    raw.algorithm = options.algorithm;
    raw.stream = options.stream.value_or(nullptr);
    return raw;
  }

  template <class Function, class... Arguments>
  void call(Function function, const Options& options, Arguments... arguments) {
    const convoke_options raw = lower(options);
    detail::check(function(handle(), arguments..., &raw));
  }

  template <class Function, class... Arguments>
  Communicator derive(Function function, const Options& options, Arguments... arguments) {
    const convoke_options raw = lower(options);
    convoke_comm* child = nullptr;
    detail::check(function(handle(), arguments..., &raw, &child));
    return Communicator(child);
  }

  // A call with no type is always refused, which uses up the turn.
  [[noreturn]] void refuse(const std::string& problem, const Options& options) {
    const convoke_options raw = lower(options);
    const convoke_status status = convoke_broadcast(handle(), nullptr, 0, {}, 0, &raw);
    if (size() < 1) detail::check(status);
    throw Error(CONVOKE_ERROR_INVALID_ARGUMENT, problem);
  }

  template <class Void>
  void expect(const char* name, View<Void> buffer, size_t count, convoke_dtype dtype,
              const Options& options) {
    if (buffer.count != count) {
      refuse(std::string(name) + " has " + std::to_string(buffer.count) + " elements, not " +
                 std::to_string(count),
             options);
    }
    if (count > 0 && buffer.dtype != dtype) {
      refuse(std::string(name) + " differs in type from the other buffer", options);
    }
  }

  template <class Void>
  void expect(const char* name, View<Void> buffer, Blocks blocks, convoke_dtype dtype,
              const Options& options) {
    const auto& [counts, starts] = blocks;
    if (counts.size() != ranks() || (!starts.empty() && starts.size() != ranks())) {
      refuse(std::string(name) + " needs one count a rank, and one offset a rank or none", options);
    }
    for (size_t block = 0, end = 0; block < counts.size(); ++block) {
      if (counts[block] == 0) continue;
      const size_t start = starts.empty() ? end : starts[block];
      if (start > buffer.count || counts[block] > buffer.count - start) {
        refuse(std::string(name) + " ends before block " + std::to_string(block) + " does",
               options);
      }
      end = start + counts[block];
    }
    expect(name, buffer, buffer.count, dtype, options);
  }

  static const size_t* offsets(Blocks blocks) {
    return blocks.offsets.empty() ? nullptr : blocks.offsets.data();
  }
  size_t own_count(Blocks blocks) const { return blocks.counts[std::max(rank(), 0)]; }
  size_t ranks() const { return std::max(size(), 1); }

  std::shared_ptr<convoke_comm> handle_;
};

}  // namespace v1
}  // namespace convoke
