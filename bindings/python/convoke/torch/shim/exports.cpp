// What the Python package calls, through ctypes. Most take the name of their carrier: a
// ProcessGroup in PyTorch's registry, which holds a store or a backend.
#include <span>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "backend.hpp"
#include "backlog.hpp"
#include "graphs.hpp"
#include "jobs.hpp"

namespace convoke::pytorch {
namespace {

constexpr Milliseconds kLongestWaitAtExit(5000);
constexpr Milliseconds kLongestWaitAtCtrlC(300);

// ctypes cannot carry an exception, but PyTorch's binding of a backend's method can.
struct Raiser final : c10d::Backend {
  Raiser() : c10d::Backend(/*rank=*/0, /*size=*/1) {}
  void shutdown() override { std::rethrow_exception(error); }

  const std::exception_ptr error = std::current_exception();
};

// If `body` throws, this gives false, and the carrier's backend for "meta" is a Raiser.
bool with_carrier(const char* name, c10::function_ref<void(c10d::ProcessGroup&)> body) {
  const auto carrier = c10d::resolve_process_group(name);
  try {
    body(*carrier);
    return true;
  } catch (const std::exception&) {
    carrier->setBackend(at::kMeta, c10d::ProcessGroup::UNDEFINED,
                        BackendPtr(c10::make_intrusive<Raiser>()));
    return false;
  }
}

Backend& backend_of(c10d::ProcessGroup& carrier) {
  return dynamic_cast<Backend&>(*carrier.getBackend(at::kCPU));
}

// Peers may still need this rank's part in its pending calls. Those are given up if one stalls, or
// at once if the program has failed.
void finish_calls_at_exit(bool has_failed) {
  while (wait_interruptibly(&jobs_end_within, kLongestWaitAtExit) && !has_failed) {
    const auto operation = Backlog::instance().oldest_due();
    const auto ends = [&](Milliseconds slice) { return operation->ends_within(slice); };
    if (!operation || !wait_interruptibly(ends, kLongestWaitAtExit)) return;
    operation->conclude();
  }
}

}  // namespace

extern "C" {

CONVOKE_API bool convoke_torch_handle_signals(const char* name) {
  return with_carrier(name, [](auto& carrier) { handle_signals_through(carrier.getStore()); });
}

// As _backend.py's _Description.
struct Description {
  const char* backend_name;
  int64_t timeout_ms;
  const convoke_setting* settings;
  size_t setting_count;
  bool has_staged_device;
  bool meets_now;  // or else at its first reconfigure
  bool timed_out;  // is set if the rendezvous timed out
};

// Makes a backend whose ranks meet through the carrier's store, as the carrier's CPU backend.
CONVOKE_API bool convoke_torch_attach(const char* name, Description* description,
                                      const uint64_t* global_ranks, size_t count) {
  const bool succeeded = with_carrier(name, [&](auto& carrier) {
    Setup setup{description->backend_name, {}, description->has_staged_device};
    for (const auto& [key, value] : std::span(description->settings, description->setting_count)) {
      setup.settings[key] = value;
    }
    const Milliseconds timeout(description->timeout_ms);
    const int rank = carrier.getRank();
    const int size = carrier.getSize();
    auto group = std::make_shared<Group>(setup.backend_name,
                                         std::vector(global_ranks, global_ranks + count));
    if (description->meets_now) group->meet(setup, carrier.getStore(), rank, size, timeout);
    const BackendPtr backend = c10::make_intrusive<Backend>(std::move(setup), carrier.getStore(),
                                                            std::move(group), rank, size, timeout);
    carrier.setBackend(at::kCPU, c10d::ProcessGroup::CUSTOM, backend);
  });
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  description->timed_out = !succeeded && outcome.status == CONVOKE_ERROR_TIMEOUT;
  return succeeded;
}

// These two stand in for Backend.options, where PyTorch does not show that to Python.
CONVOKE_API bool convoke_torch_read_timeout(const char* name, int64_t* timeout_ms) {
  return with_carrier(name, [&](auto& carrier) {
    *timeout_ms = backend_of(carrier).getBackendOptions()->timeout.count();
  });
}

CONVOKE_API bool convoke_torch_set_global_ranks(const char* name, const uint64_t* ranks,
                                                size_t count) {
  return with_carrier(name, [&](auto& carrier) {
    backend_of(carrier).getBackendOptions()->global_ranks_in_group.assign(ranks, ranks + count);
  });
}

CONVOKE_API bool convoke_torch_agree(const char* name, bool* ok) {
  return with_carrier(name, [&](auto& carrier) { *ok = backend_of(carrier).agree(*ok); });
}

CONVOKE_API bool convoke_torch_check(const char* name) {
  return with_carrier(name, [&](auto& carrier) { backend_of(carrier).check(); });
}

// `is_at_fault` has an entry for each rank.
CONVOKE_API bool convoke_torch_find_faults(const char* name, bool* is_at_fault) {
  return with_carrier(name, [&](auto& carrier) {
    for (const int rank : backend_of(carrier).ranks_at_fault()) is_at_fault[rank] = true;
  });
}

// Ends every wait on an operation's future, by aborting the groups that do not finish promptly.
CONVOKE_API void convoke_torch_release_futures() {
  const auto operations = Backlog::instance().all();
  std::this_thread::sleep_for(kLongestWaitAtCtrlC);
  for (const auto& operation : operations) {
    if (operation->has_future() && !operation->has_ended()) operation->group().abort();
  }
}

CONVOKE_API bool convoke_torch_prepare_exit(const char* name, bool has_failed) {
  park_threads_at_exit();
  UnseenFailures::report_at_exit();
  return with_carrier(name, [&](auto& /*carrier*/) {
    finish_calls_at_exit(has_failed);
    for (const auto& operation : Backlog::instance().all()) {
      if (operation->has_ended()) operation->settle();
    }
    note_failed_replays();
  });
}

}  // extern "C"

}  // namespace convoke::pytorch
