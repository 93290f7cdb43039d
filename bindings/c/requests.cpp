// The C ABI: requests.
#include "handles.hpp"
#include "memory/vendor.hpp"

using namespace convoke;
using namespace convoke::abi;

namespace {

// A copy, since a callback that runs during the call may free the handle.
std::shared_ptr<Request> state_of(const convoke_request* request) {
  if (required(request, "request").fork_generation != os::fork_generation()) {
    refuse("the request was made before a fork, and belongs to the parent process");
  }
  return request->state;
}

}  // namespace

convoke_status convoke_request_test(convoke_request* request) {
  return convoke_request_wait(request, 0);
}

convoke_status convoke_request_wait(convoke_request* request, int64_t timeout_ms) try {
  const std::shared_ptr<Request> state = state_of(request);
  const convoke_status status = state->wait(read_timeout(timeout_ms));
  return status == CONVOKE_OK || status == CONVOKE_PENDING ? status : remember(*state->error());
} catch (...) {
  return remember_current(nullptr);
}

convoke_status convoke_request_on_completion(convoke_request* request,
                                             convoke_completion_fn callback, void* context) {
  return guarded(
      nullptr, [&] { state_of(request)->on_completion(&required(callback, "callback"), context); });
}

convoke_status convoke_request_hold_stream(convoke_request* request, void* stream) {
  return guarded(nullptr, [&] {
    const std::shared_ptr<Request> state = state_of(request);
    Vendor& vendor = vendor_in_use();
    if (vendor.is_capturing(stream)) {
      if (state->status() == CONVOKE_OK) return;
      fail(CONVOKE_ERROR_UNSUPPORTED, "a stream that is being captured cannot wait for a request");
    }
    state->hold_stream(vendor.device_of(stream), stream);
  });
}

convoke_status convoke_request_outcome(const convoke_request* request, convoke_outcome* outcome) {
  return guarded(nullptr, [&] {
    const std::shared_ptr<Request> state = state_of(request);
    const convoke_status status = state->status();
    write_outcome(outcome, status, status != CONVOKE_PENDING ? state->error() : nullptr);
  });
}

convoke_status convoke_request_free(convoke_request* request) {
  delete request;
  return CONVOKE_OK;
}
