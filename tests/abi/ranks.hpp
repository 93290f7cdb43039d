// A job whose ranks all live in this process, and the ways to drive them.
#pragma once

#include <convoke.h>

#include <functional>
#include <string>
#include <vector>

namespace convoke::test {

using Settings = std::vector<convoke_setting>;

// Throws the last error unless the status is CONVOKE_OK. Unlike Catch2's macros, any thread may use
// this and expect().
void ok(convoke_status status);
void expect(bool condition, const std::string& problem);

// Waits for something that another thread brings about, and throws if it never does.
void eventually(const std::function<bool()>& condition);

// Runs work(0) to work(count - 1) on a thread each, and then throws the first exception, if any.
void in_threads(int count, const std::function<void(int)>& work);

// A store's URL that is new, and keeps its job on this host.
std::string fresh_store();

// How a call ended.
struct Result {
  convoke_status status = CONVOKE_OK;
  std::string message;
  std::vector<int> ranks_at_fault;
};

Result result_of(convoke_status status);  // of the call that this thread just made
Result result_of(const convoke_request* request);
Result result_of(const convoke_comm* comm);
void ok(const Result& result);

// Options that make a call asynchronous, and the request that it leaves.
struct Request {
  Request() { options.request = &handle; }
  Request(const Request&) = delete;
  ~Request() { convoke_request_free(handle); }

  Result wait() const;

  convoke_request* handle = nullptr;
  convoke_options options = CONVOKE_OPTIONS_INIT;
};

// Begins to create one rank. Unless `settings` say otherwise, a hang ends within two minutes.
convoke_status create_rank(int rank, int size, const Settings& settings, convoke_comm** comm,
                           convoke_request** request = nullptr, convoke_store* store = nullptr);

enum class Driver {
  one_thread,  // makes every rank's call asynchronously, then waits for them
  thread_each  // makes blocking calls
};

using RankCall = std::function<convoke_status(int rank, const convoke_options* options)>;

// Has ranks 0 to size - 1 make a call.
std::vector<Result> drive(int size, Driver driver, const RankCall& call);

// Each rank's handle to one communicator. It destroys those that are left.
class Ranks {
 public:
  explicit Ranks(int size, Settings settings = {}, Driver driver = Driver::one_thread,
                 convoke_store* store = nullptr);
  Ranks(Ranks&&) = default;
  ~Ranks();

  // Handles that are yet to be filled in.
  static Ranks empty(int size) { return Ranks(std::vector<convoke_comm*>(size), {}); }

  int size() const { return static_cast<int>(comms_.size()); }
  convoke_comm*& operator[](int rank) { return comms_[rank]; }
  void destroy(int rank);

  std::vector<Result> attempt(const RankCall& call) const { return drive(size(), driver_, call); }
  void succeed(const RankCall& call) const;

  // The subgroup's handles, indexed by its own ranks.
  Ranks subgroup(const std::vector<int>& members, uint64_t tag = 0);

  // Throws unless the ranks still get a right sum.
  void prove_usable();

 private:
  Ranks(std::vector<convoke_comm*> comms, Driver driver)
      : comms_(std::move(comms)), driver_(driver) {}

  std::vector<convoke_comm*> comms_;
  Driver driver_;
};

}  // namespace convoke::test
