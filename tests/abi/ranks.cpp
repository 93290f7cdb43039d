#include "ranks.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

namespace convoke::test {
namespace {

using namespace std::chrono_literals;

Result from_outcome(const convoke_outcome& outcome) {
  return {outcome.status,
          outcome.message,
          {outcome.ranks_at_fault, outcome.ranks_at_fault + outcome.fault_count}};
}

}  // namespace

void ok(convoke_status status) { ok(result_of(status)); }

void ok(const Result& result) {
  if (result.status == CONVOKE_OK) return;
  throw std::runtime_error(convoke_status_name(result.status) + (": " + result.message));
}

void expect(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

void eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 2min;
  while (!condition()) {
    expect(std::chrono::steady_clock::now() < deadline, "the awaited event never came");
    std::this_thread::sleep_for(1ms);
  }
}

void in_threads(int count, const std::function<void(int)>& work) {
  std::mutex mutex;
  std::exception_ptr first;
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        work(index);
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (!first) first = std::current_exception();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  if (first) std::rethrow_exception(first);
}

std::string fresh_store() {
  static std::atomic<int> made;
  return "local://abi-test-" + std::to_string(getpid()) + "-" + std::to_string(++made);
}

Result result_of(convoke_status status) {
  return {status, status == CONVOKE_OK ? "" : convoke_last_error()};
}

Result result_of(const convoke_request* request) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  ok(convoke_request_outcome(request, &outcome));
  return from_outcome(outcome);
}

Result result_of(const convoke_comm* comm) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  ok(convoke_comm_outcome(comm, &outcome));
  return from_outcome(outcome);
}

Result Request::wait() const {
  const convoke_status status = convoke_request_wait(handle, CONVOKE_NO_TIMEOUT);
  Result result = result_of(handle);
  expect(result.status == status, "a wait and the request's outcome disagree");
  return result;
}

convoke_status create_rank(int rank, int size, const Settings& settings, convoke_comm** comm,
                           convoke_request** request, convoke_store* store) {
  Settings all = {{"timeout", "120s"}, {"interfaces", "lo"}};
  for (const convoke_setting& setting : settings) {
    std::erase_if(all, [&](const auto& old) { return std::string(old.name) == setting.name; });
    all.push_back(setting);
  }
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.flags = CONVOKE_CONFIG_RANK;
  config.rank = rank;
  config.size = size;
  config.store = store;
  config.settings = all.data();
  config.setting_count = all.size();
  config.request = request;
  return convoke_comm_create(&config, comm);
}

std::vector<Result> drive(int size, Driver driver, const RankCall& call) {
  std::vector<Result> results(size);
  if (driver == Driver::thread_each) {
    in_threads(size, [&](int rank) { results[rank] = result_of(call(rank, nullptr)); });
    return results;
  }
  std::vector<Request> requests(size);
  for (int rank = 0; rank < size; ++rank) {
    results[rank] = result_of(call(rank, &requests[rank].options));
  }
  for (int rank = 0; rank < size; ++rank) {
    const bool accepted = results[rank].status == CONVOKE_OK;
    expect(accepted == (requests[rank].handle != nullptr), "only accepted calls leave a request");
    if (accepted) results[rank] = requests[rank].wait();
  }
  return results;
}

Ranks::Ranks(int size, Settings settings, Driver driver, convoke_store* store)
    : Ranks(std::vector<convoke_comm*>(size), driver) {
  const std::string url = fresh_store();
  if (store == nullptr) settings.push_back({"store", url.c_str()});
  succeed([&](int rank, const convoke_options* options) {
    return create_rank(rank, size, settings, &comms_[rank], options ? options->request : nullptr,
                       store);
  });
}

Ranks::~Ranks() {
  for (convoke_comm* comm : comms_) convoke_comm_destroy(comm);
}

void Ranks::destroy(int rank) { ok(convoke_comm_destroy(std::exchange(comms_[rank], nullptr))); }

void Ranks::succeed(const RankCall& call) const {
  for (const Result& result : attempt(call)) ok(result);
}

Ranks Ranks::subgroup(const std::vector<int>& members, uint64_t tag) {
  Ranks group(std::vector<convoke_comm*>(members.size()), driver_);
  group.succeed([&](int rank, const convoke_options* options) {
    return convoke_comm_subgroup(comms_[members[rank]], members.data(), members.size(), tag,
                                 options, &group[rank]);
  });
  return group;
}

void Ranks::prove_usable() {
  std::vector<int32_t> values(size());
  succeed([&](int rank, const convoke_options* options) {
    values[rank] = 1 << rank;
    return convoke_allreduce(comms_[rank], &values[rank], &values[rank], 1, CONVOKE_INT32,
                             CONVOKE_SUM, options);
  });
  expect(values == std::vector(size(), (1 << size()) - 1), "the ranks got a wrong sum");
}

}  // namespace convoke::test
