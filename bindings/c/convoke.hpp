// Convoke for C++20: handles that free themselves, buffers as ranges, and exceptions. It adds no
// behaviour of its own, so convoke.h documents what each call means.
//
//   convoke::Communicator world = convoke::Communicator::create();
//   std::vector<float> gradients(1000);
//   world.allreduce(gradients, gradients, CONVOKE_SUM);
//
//   convoke::Request request;
//   world.allreduce(gradients, gradients, CONVOKE_SUM, {.request = &request});
//   request.wait();
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "convoke.h"

// The inline namespace keeps these symbols apart from the library's own in a static link.
namespace convoke {
inline namespace v1 {

inline std::string_view version() { return convoke_version_string(); }

// ---- Errors ------------------------------------------------------------------------------------

class Error : public std::runtime_error {
 public:
  Error(convoke_status status, const std::string& message, std::vector<int> ranks_at_fault = {})
      : std::runtime_error(message), status_(status), ranks_at_fault_(std::move(ranks_at_fault)) {}

  convoke_status status() const noexcept { return status_; }
  const std::vector<int>& ranks_at_fault() const noexcept { return ranks_at_fault_; }

 private:
  convoke_status status_;
  std::vector<int> ranks_at_fault_;
};

namespace detail {

inline std::optional<Error> failure_in(const convoke_outcome& outcome) {
  if (outcome.status == CONVOKE_OK || outcome.status == CONVOKE_PENDING) return std::nullopt;
  const int* ranks = outcome.ranks_at_fault;
  return Error(outcome.status, outcome.message, {ranks, ranks + outcome.fault_count});
}

inline void check(convoke_status status) {
  if (status == CONVOKE_OK) return;
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  throw failure_in(outcome).value_or(Error(status, convoke_last_error()));
}

// No exception may pass through the library.
template <class Body>
convoke_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (...) {
    return CONVOKE_ERROR_SYSTEM;
  }
}

}  // namespace detail

// ---- Elements and buffers ----------------------------------------------------------------------

// The bits of the floats that C++20 lacks.
enum class Float8E4M3 : uint8_t {};
enum class Float8E5M2 : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Specialise it for an element type of your own.
template <class T>
inline constexpr convoke_dtype kDtype = [] {
  if (std::is_same_v<T, bool>) return CONVOKE_BOOL;
  if (std::is_same_v<T, std::byte> || std::is_same_v<T, char>) return CONVOKE_UINT8;
  if (std::is_same_v<T, Float8E4M3>) return CONVOKE_FLOAT8_E4M3;
  if (std::is_same_v<T, Float8E5M2>) return CONVOKE_FLOAT8_E5M2;
  if (std::is_same_v<T, Float16>) return CONVOKE_FLOAT16;
  if (std::is_same_v<T, BFloat16>) return CONVOKE_BFLOAT16;
  if (std::is_same_v<T, float>) return CONVOKE_FLOAT32;
  if (std::is_same_v<T, double>) return CONVOKE_FLOAT64;
  if (std::is_same_v<T, std::complex<float>>) return CONVOKE_COMPLEX64;
  if (std::is_same_v<T, std::complex<double>>) return CONVOKE_COMPLEX128;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return convoke_dtype{};
  const int int8 = std::is_signed_v<T> ? CONVOKE_INT8 : CONVOKE_UINT8;
  return static_cast<convoke_dtype>(int8 + std::countr_zero(sizeof(T)));
}();

template <class T>
concept Element = (kDtype<T> != convoke_dtype{});

// A contiguous range of elements that is not about to be destroyed, and that a Void* may point to.
template <class Range, class Void>
concept Viewable = requires(Range&& range) {
  requires std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range>;
  requires Element<std::ranges::range_value_t<Range>>;
  requires std::is_convertible_v<decltype(std::ranges::data(range)), Void*>;
};

// A buffer as a call sees it: a std::span, a vector, an array. Pass {} for one that this rank
// does not use.
template <class Void>
struct View {
  View() = default;
  View(Void* data, size_t count, convoke_dtype dtype) : data(data), count(count), dtype(dtype) {}

  template <Viewable<Void> Range>
  View(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
      : View(std::ranges::data(range), std::ranges::size(range),
             kDtype<std::ranges::range_value_t<Range>>) {}

  Void* data = nullptr;
  size_t count = 0;
  convoke_dtype dtype{};
};

using Input = View<const void>;
using Output = View<void>;

// The blocks of a `v` form, in elements. Without offsets they lie end to end.
struct Blocks {
  std::span<const size_t> counts = {};
  std::span<const size_t> offsets = {};
};

// Memory from convoke_buffer_allocate.
template <Element T>
class Buffer {
 public:
  explicit Buffer(size_t count, convoke_memory memory = CONVOKE_MEMORY_HOST) : size_(count) {
    if (count > SIZE_MAX / sizeof(T)) {
      throw Error(CONVOKE_ERROR_INVALID_ARGUMENT, "the buffer's size in bytes overflows");
    }
    void* allocated = nullptr;
    detail::check(convoke_buffer_allocate(memory, count * sizeof(T), &allocated));
    memory_.reset(static_cast<T*>(allocated));
  }

  T* data() const { return memory_.get(); }
  size_t size() const { return memory_ ? size_ : 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  struct Free {
    void operator()(T* memory) const { convoke_buffer_free(memory); }
  };

  std::unique_ptr<T, Free> memory_;
  size_t size_;
};

inline convoke_memory memory_of(const void* address) {
  convoke_memory memory = CONVOKE_MEMORY_HOST;
  detail::check(convoke_buffer_memory(address, &memory));
  return memory;
}

// The memory must stay mapped for as long as this lives.
class Registration {
 public:
  explicit Registration(Input buffer) {
    convoke_registration* registration = nullptr;
    const size_t bytes = buffer.count * convoke_dtype_size(buffer.dtype);
    detail::check(convoke_buffer_register(buffer.data, bytes, &registration));
    handle_.reset(registration);
  }

 private:
  struct End {
    void operator()(convoke_registration* handle) const { convoke_buffer_deregister(handle); }
  };

  std::unique_ptr<convoke_registration, End> handle_;
};

// A user operator. It must outlive the calls that use it, and keeps its communicator alive.
class Operator {
 public:
  operator convoke_op() const { return state_->id; }

 private:
  friend class Communicator;
  struct State {
    ~State() {
      if (id != 0) convoke_op_destroy(comm.get(), id);
    }
    std::shared_ptr<convoke_comm> comm;
    std::function<convoke_status(const void*, const void*, void*, size_t, convoke_dtype)> combine;
    convoke_op id = 0;
  };
  explicit Operator(std::shared_ptr<convoke_comm> comm) { state_->comm = std::move(comm); }

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

// ---- Requests and options ----------------------------------------------------------------------

// An asynchronous call. Destroying or reusing it waits for the call to end, so that its buffers can
// go too; abort the communicator to end it early.
class Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Request& operator=(Request other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Request() {
    if (handle_ != nullptr) convoke_request_wait(handle_, CONVOKE_NO_TIMEOUT);
    detach();
  }

  // These three throw if the call failed. False means that it is still pending.
  bool test() { return has_ended(convoke_request_test(handle_)); }
  void wait() { has_ended(convoke_request_wait(handle_, CONVOKE_NO_TIMEOUT)); }
  bool wait_for(std::chrono::milliseconds limit) {
    return has_ended(convoke_request_wait(handle_, std::max<int64_t>(limit.count(), 0)));
  }

  // The callback runs once, on any thread, and must not throw.
  void on_completion(std::function<void(convoke_status)> callback) {
    using Callback = decltype(callback);
    auto owned = std::make_unique<Callback>(std::move(callback));
    const auto call = [](void* context, convoke_status status) noexcept {
      (*std::unique_ptr<Callback>(static_cast<Callback*>(context)))(status);
    };
    detail::check(convoke_request_on_completion(handle_, call, owned.get()));
    std::ignore = owned.release();
  }

  void hold_stream(void* stream) { detail::check(convoke_request_hold_stream(handle_, stream)); }

  // Lets the call go on without this handle. It still owns its buffers.
  void detach() noexcept { convoke_request_free(std::exchange(handle_, nullptr)); }

  convoke_request* handle() const { return handle_; }

 private:
  friend class Communicator;

  static convoke_request** slot_in(Request* request) {
    if (request == nullptr) return nullptr;
    *request = {};
    return &request->handle_;
  }

  bool has_ended(convoke_status status) const {
    if (status == CONVOKE_OK || status == CONVOKE_PENDING) return status == CONVOKE_OK;
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    detail::check(convoke_request_outcome(handle_, &outcome));
    throw detail::failure_in(outcome).value_or(Error(status, convoke_last_error()));
  }

  convoke_request* handle_ = nullptr;
};

inline constexpr std::chrono::milliseconds kNoTimeout{CONVOKE_NO_TIMEOUT};

struct Options {
  Request* request = nullptr;            // makes the call asynchronous
  std::chrono::milliseconds timeout{0};  // 0 means CONVOKE_TIMEOUT
  const char* algorithm = nullptr;
  bool exact = false;
  std::optional<void*> stream = {};
  bool stream_waits = true;  // false: CONVOKE_OPTION_AFTER_STREAM
};

// ---- Stores ------------------------------------------------------------------------------------

// A key-value store of your own. It is used from any thread; an exception fails the creation.
class KeyValueStore {
 public:
  virtual ~KeyValueStore() = default;
  virtual void set(const std::string& key, std::string_view value) = 0;
  // It may wait up to `patience` for an absent key.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::milliseconds patience) = 0;
  virtual void remove(const std::string& /*key*/) {}
};

class Store {
 public:
  explicit Store(const std::string& url) {
    convoke_store* store = nullptr;
    detail::check(convoke_store_create(url.c_str(), &store));
    handle_.reset(store);
  }

  explicit Store(std::shared_ptr<KeyValueStore> backend) {
    if (!backend) throw Error(CONVOKE_ERROR_INVALID_ARGUMENT, "the key-value store is null");
    const convoke_store_callbacks callbacks{
        sizeof callbacks, 0, new Backend(std::move(backend)), set, get, remove, release};
    convoke_store* store = nullptr;
    detail::check(convoke_store_create_custom(&callbacks, &store));
    handle_.reset(store);
  }

  convoke_store* handle() const { return handle_.get(); }

 private:
  using Backend = std::shared_ptr<KeyValueStore>;
  static KeyValueStore& backend_of(void* context) { return **static_cast<Backend*>(context); }

  static convoke_status set(void* context, const char* key, const void* value, size_t size) {
    return detail::guarded([&] {
      backend_of(context).set(key, {static_cast<const char*>(value), size});
      return CONVOKE_OK;
    });
  }

  static convoke_status get(void* context, const char* key, int64_t wait_ms, void* value,
                            size_t capacity, size_t* size) {
    return detail::guarded([&] {
      const auto found = backend_of(context).get(key, std::chrono::milliseconds(wait_ms));
      if (!found) return CONVOKE_PENDING;
      *size = found->size();
      if (*size <= capacity) found->copy(static_cast<char*>(value), *size);
      return CONVOKE_OK;
    });
  }

  static convoke_status remove(void* context, const char* key) {
    return detail::guarded([&] {
      backend_of(context).remove(key);
      return CONVOKE_OK;
    });
  }

  static void release(void* context) { delete static_cast<Backend*>(context); }

  std::unique_ptr<convoke_store, decltype(&convoke_store_destroy)> handle_{nullptr,
                                                                           convoke_store_destroy};
};

// ---- Communicators -----------------------------------------------------------------------------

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

// ---- Topology ----------------------------------------------------------------------------------

class Topology {
 public:
  // Of this machine, or of an hwloc XML export.
  explicit Topology(const char* xml_file = nullptr) {
    convoke_topology* topology = nullptr;
    detail::check(convoke_topology_create(xml_file, &topology));
    handle_.reset(topology, convoke_topology_destroy);
  }

  int size() const { return convoke_topology_size(handle()); }

  // Its strings live as long as the topology.
  convoke_part operator[](int number) const {
    convoke_part part = CONVOKE_PART_INIT;
    detail::check(convoke_topology_part(handle(), number, &part));
    return part;
  }

  convoke_distance distance(int from, int to) const {
    convoke_distance distance = CONVOKE_DISTANCE_SELF;
    detail::check(convoke_topology_distance(handle(), from, to, &distance));
    return distance;
  }

  convoke_topology* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<convoke_topology> handle_;
};

// ---- The log -----------------------------------------------------------------------------------

using LogCallback = std::function<void(convoke_log_level, std::string_view)>;

// An empty callback restores stderr. The callback must not throw.
inline void set_log_callback(LogCallback callback, convoke_log_level level = CONVOKE_LOG_WARNING) {
  static std::mutex mutex;
  static LogCallback* current = nullptr;  // not destroyed at exit, when the library may still log
  const convoke_log_fn forward = [](void* context, convoke_log_level severity,
                                    const char* message) noexcept {
    (*static_cast<LogCallback*>(context))(severity, message);
  };
  auto next = callback ? std::make_unique<LogCallback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(mutex);
  detail::check(convoke_set_log_callback(next ? forward : nullptr, next.get(), level));
  delete std::exchange(current, next.release());
}

}  // namespace v1
}  // namespace convoke
