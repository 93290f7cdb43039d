// Watches running ranks: forwards signals to them, and ends the job when one fails.
#pragma once

#include <csignal>
#include <map>
#include <string_view>

#include "base/time.hpp"
#include "run/process_group.hpp"
#include "run/relay.hpp"
#include "run/run.hpp"

namespace convoke::tool {

// While this lives, the signals that the supervisor handles wait to be taken.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  ~HeldSignals();

  // Its si_signo is 0 if no signal came.
  siginfo_t take(Time deadline) const;

  // A signal that waits to be taken and asks for the job's end, or 0.
  static int pending_request_to_end();

  const sigset_t& original_mask() const { return original_mask_; }

 private:
  sigset_t held_{};
  sigset_t original_mask_{};
};

class Supervisor {
 public:
  explicit Supervisor(const RunOptions& options) : options_(options) {}

  void start(int rank, ProcessSpec spec);

  // Whether to start no more ranks. Those that have started then end in `wait`.
  bool abandon_start_if_signalled();

  void say(std::string_view message) { relay_.say(message); }

  // Returns the job's status once every rank has ended.
  int wait();

 private:
  enum class Stage { running, grace, terminating, killing };

  void forward(int signal);
  void note(const ProcessExit& exit);
  void escalate();
  void enter(Stage stage, Duration limit);

  const RunOptions& options_;
  // Destroyed from last to first: stragglers die, signals work again, the output is flushed.
  Relay relay_;
  HeldSignals signals_;
  ProcessGroup processes_;
  std::map<pid_t, int> rank_of_;
  Stage stage_ = Stage::running;
  Time stage_ends_ = kNever;
  Time first_interrupt_ = kNever;
  sigset_t forwarded_{};
  int status_ = 0;
};

}  // namespace convoke::tool
