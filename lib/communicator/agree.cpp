// convoke_comm_agree: two allreduces and, if they fail, a consensus among the survivors.
// membership/recovery.hpp explains why every rank gets the same answer either way.
#include "communicator/communicator.hpp"
#include "communicator/waiting.hpp"

namespace convoke {

struct Communicator::Agreement {
  explicit Agreement(bool ok) : passed(ok ? 1 : 0) {}

  const uint8_t passed;
  uint8_t minimum = 0;  // the first allreduce's output
  uint8_t echo = 0;     // the second's
  int allreduces_done = 0;
  std::vector<std::shared_ptr<Request>> requests;  // the allreduces of an asynchronous call
  std::optional<Error> error;                      // why an allreduce failed
  std::atomic<bool> has_caller = false;
};

Communicator::Agreer Communicator::begin_agreement(bool ok, const CallOptions& options) {
  const Time deadline = from_now(timeout_of(options));
  // When the call is over, however it ends, another call may take the agreement up.
  const std::shared_ptr<Agreement> shared = next_agreement(ok);
  const std::shared_ptr<Agreement> agreement(shared.get(),
                                             [shared](auto*) { shared->has_caller = false; });

  std::unique_lock lock(mutex_);
  const std::stop_token aborted = next_abort_.get_token();
  const bool is_healthy = !failure_;
  lock.unlock();

  if (is_healthy) run_allreduces(*agreement, options);
  return [this, agreement, deadline, aborted] {
    const EitherStop stop(aborted, closing_.get_token());
    const bool answer = finish_agreement(*agreement, deadline, stop.token());
    const std::lock_guard lock(mutex_);
    ++agreements_finished_;
    last_answer_ = answer;
    agreement_ = nullptr;
    return answer;
  };
}

// After a call that got no answer, the next one resumes the same agreement.
std::shared_ptr<Communicator::Agreement> Communicator::next_agreement(bool ok) {
  const std::lock_guard lock(mutex_);
  if (!agreement_) agreement_ = std::make_shared<Agreement>(ok);
  if (agreement_->has_caller) refuse("the last agree on this communicator has not ended");
  if ((agreement_->passed != 0) != ok) {
    refuse("the last agree got no answer, so this one resumes it, and must pass {} again",
           agreement_->passed);
  }
  agreement_->has_caller = true;
  return agreement_;
}

void Communicator::run_allreduces(Agreement& agreement, const CallOptions& options) try {
  for (uint8_t* output : {&agreement.minimum, &agreement.echo}) {
    auto request = submit<CollectiveTask>(*collectives_, options, [&](CollectiveTask& task) {
      prepare(task,
              {Operation::allreduce, {&agreement.passed}, {output}, 1, CONVOKE_UINT8, CONVOKE_MIN},
              options);
      task.call.operation = Operation::agree;
      task.on_success = [&agreement] { ++agreement.allreduces_done; };
      return sizeof *output;
    });
    if (request) agreement.requests.push_back(std::move(request));
  }
} catch (const Error& error) {
  agreement.error = error;
  const std::lock_guard lock(mutex_);
  if (failure_) return;
  if (agreement.requests.empty() && agreement.allreduces_done == 0)
    agreement_ = nullptr;  // refused
  throw;
}

bool Communicator::finish_agreement(Agreement& agreement, Time deadline,
                                    const std::stop_token& stop) {
  for (const auto& request : std::exchange(agreement.requests, {})) {
    if (request->wait(kForever) != CONVOKE_OK && !agreement.error)
      agreement.error = *request->error();
  }
  if (agreement.allreduces_done == 2) return agreement.minimum != 0;

  const std::optional<Error> error = std::exchange(agreement.error, std::nullopt);

  const bool ok = (agreement.allreduces_done == 1 ? agreement.minimum : agreement.passed) != 0;
  Job& job = *family_->job;
  try {
    return await_answer<bool>(
        "agreement", stop,
        [&](AgreementCallback done) {
          job.post(&Membership::agree, id_, ok, deadline, std::move(done));
        },
        [&] { job.post(&Membership::abandon_agreement, id_); });
  } catch (const Error& later) {
    // The allreduce's error names the ranks that used the time up, or that aborted.
    if (error && error->status == later.status) throw Error(*error);
    throw;
  }
}

AgreementStatus Communicator::agreement_status() const {
  const std::lock_guard lock(mutex_);
  return {agreements_finished_, last_answer_, agreement_ != nullptr};
}

}  // namespace convoke
