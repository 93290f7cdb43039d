// What the C ABI's opaque handles hold.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "boundary.hpp"
#include "communicator/communicator.hpp"

struct convoke_store {
  std::shared_ptr<const convoke::StoreAddress> address;
};

struct convoke_request {
  std::shared_ptr<convoke::Request> state;
  const uint32_t fork_generation = convoke::os::fork_generation();
};

namespace convoke::abi {

// Holds a communicator once it has been made. It is shared with the thread that makes it, which may
// outlive the handle.
class CommunicatorSlot {
 public:
  Communicator* get() const { return ready_.load(std::memory_order_acquire); }
  Communicator::Ptr share() const;

  void deliver(Communicator::Ptr communicator);

  // These two also apply to a communicator that is delivered later.
  void abort();
  bool close();  // false if it was closed already

  std::stop_token stop() const { return stop_.get_token(); }

 private:
  std::atomic<Communicator*> ready_ = nullptr;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  Communicator::Ptr communicator_;
  bool closed_ = false;
};

}  // namespace convoke::abi

struct convoke_comm {
  // Null until it has been made.
  convoke::Communicator* get() const { return slot->get(); }
  bool is_inherited() const { return fork_generation != convoke::os::fork_generation(); }
  void remember(const std::string& message) const;
  std::thread take_agreer();

  const std::shared_ptr<convoke::abi::CommunicatorSlot> slot =
      std::make_shared<convoke::abi::CommunicatorSlot>();
  const uint32_t fork_generation = convoke::os::fork_generation();
  std::shared_ptr<convoke::Request> creation;  // null if that was a blocking call
  std::thread maker;

  mutable std::mutex mutex;
  mutable std::string last_error;
  std::thread agreer;  // of the last asynchronous agree
};

namespace convoke::abi {

[[noreturn]] void refuse_handle(const convoke_comm* comm);

// Throws unless the handle holds a communicator that this process can use.
inline Communicator& communicator_of(const convoke_comm* comm) {
  Communicator* communicator = comm != nullptr ? comm->get() : nullptr;
  if (communicator == nullptr || comm->is_inherited()) refuse_handle(comm);
  return *communicator;
}

// Where an asynchronous call leaves its request.
class RequestOutlet {
 public:
  RequestOutlet() = default;
  explicit RequestOutlet(convoke_request** destination) : destination_(destination) {
    if (destination == nullptr) return;
    handle_ = std::make_unique<convoke_request>();  // now, while failing still starts nothing
  }

  explicit operator bool() const { return destination_ != nullptr; }

  void put(std::shared_ptr<Request> request) {
    if (destination_ == nullptr) return;
    handle_->state = std::move(request);
    *destination_ = handle_.release();
  }

 private:
  convoke_request** destination_ = nullptr;
  std::unique_ptr<convoke_request> handle_;
};

struct Options : CallOptions {
  static constexpr bool kTakesStream = true;

  explicit Options(const convoke_options* given, bool takes_stream = false) {
    if (given != nullptr) read(given, takes_stream);
  }

  // Gives the caller its request. A call on a stream need not ask for one, and then reports a
  // failure that is already known through its status.
  void hand_back(std::shared_ptr<Request> request) {
    if (!request) return;
    outlet ? outlet.put(std::move(request)) : hand_back_failure(*request);
  }

  RequestOutlet outlet;

 private:
  void read(const convoke_options* given, bool takes_stream);
  void read_stream(const convoke_options& options, bool takes_stream);
  static void hand_back_failure(const Request& request);
};

// Runs a collective's `body`. A refused call still uses up a sequence number, so that later calls
// keep the same numbers as on the other ranks.
template <class Body>
convoke_status take_turn(convoke_comm* comm, Operation operation, const convoke_options* options,
                         Body body) noexcept {
  return guarded(comm, options, [&] {
    Communicator& communicator = communicator_of(comm);
    const uint64_t turns_before = communicator.collectives_made();
    try {
      body(communicator);
    } catch (Error& error) {
      if (communicator.collectives_made() != turns_before) throw;
      communicator.skip_turn(operation);
      error.message = text("{} was refused: {}", name_of(operation), error.message);
      throw;
    }
  });
}

}  // namespace convoke::abi
