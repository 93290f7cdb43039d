// The module's entry, its errors, and the handles of requests and communicators.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "handles.hpp"

namespace convoke::python {
namespace {

constexpr int64_t kMillisecondsBetweenSignalChecks = 50;

nb::object error_of(convoke_status status, const char* message, const std::vector<int>& ranks) {
  return nb::module_::import_("convoke._errors")
      .attr("from_status")(static_cast<int>(status), nb::bytes(message), ranks);
}

nb::object error_of(const convoke_outcome& outcome) {
  const int* ranks = outcome.ranks_at_fault;
  return error_of(outcome.status, outcome.message, {ranks, ranks + outcome.fault_count});
}

[[noreturn]] void throw_error(nb::handle error) {
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void destroy(convoke_comm* comm) {
  without_gil([&] { return convoke_comm_destroy(comm); });
}

convoke_status wait_for(const Request& request, int64_t milliseconds) {
  return without_gil([&] { return convoke_request_wait(request.handle.get(), milliseconds); });
}

// False if the call is still pending. A signal handler's exception also leaves it so.
bool wait(const Request& request, int64_t milliseconds) {
  do {
    const int64_t slice = std::min(milliseconds, kMillisecondsBetweenSignalChecks);
    const convoke_status status = wait_for(request, slice);
    if (status != CONVOKE_PENDING) {
      check(status);
      return true;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    milliseconds -= slice;
  } while (milliseconds > 0);
  return false;
}

bool is_pending(const Request& request) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_request_outcome(request.handle.get(), &outcome);
  return outcome.status == CONVOKE_PENDING;
}

void bind_request(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def("wait", wait, nb::arg("milliseconds") = INT64_MAX)
      .def("settle", [](const Request& request) { wait_for(request, CONVOKE_NO_TIMEOUT); })
      .def("is_pending", is_pending)
      .def("envelope", [](const Request& request) {
        const convoke_envelope got = request.envelope ? *request.envelope : convoke_envelope{};
        return nb::make_tuple(got.source, got.tag, got.count);
      });
}

std::pair<Comm, Request> create(std::optional<int> rank, int size, const Store* store,
                                const std::vector<std::pair<std::string, std::string>>& settings) {
  std::vector<convoke_setting> table;
  table.reserve(settings.size());
  for (const auto& [name, value] : settings) table.push_back({name.c_str(), value.c_str()});
  convoke_request* request = nullptr;
  const convoke_comm_config config{.struct_size = sizeof config,
                                   .flags = rank ? uint32_t{CONVOKE_CONFIG_RANK} : 0,
                                   .rank = rank.value_or(0),
                                   .size = size,
                                   .store = store != nullptr ? store->handle.get() : nullptr,
                                   .settings = table.data(),
                                   .setting_count = table.size(),
                                   .request = &request};
  convoke_comm* comm = nullptr;
  check(without_gil([&] { return convoke_comm_create(&config, &comm); }));
  return {Comm(comm), Request{.handle = {request, convoke_request_free}}};
}

nb::object failure(const Comm& comm) {
  const auto handle = comm.share();
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  check(convoke_comm_outcome(handle.get(), &outcome));
  return outcome.status == CONVOKE_OK ? nb::none() : error_of(outcome);
}

nb::tuple peer_info(const Comm& comm, int rank) {
  const auto handle = comm.share();
  convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
  check(convoke_comm_peer_info(handle.get(), rank, &info));
  return nb::make_tuple(static_cast<int>(info.transport), info.host, info.host_name, info.pid,
                        info.numa_node, info.rack, static_cast<int>(info.gpu_path),
                        (info.flags & CONVOKE_PEER_ENCRYPTED) != 0);
}

uint64_t counter(const Comm& comm, int which, int peer, int transport) {
  uint64_t value = 0;
  check(convoke_comm_counter(comm.share().get(), static_cast<convoke_counter>(which), peer,
                             static_cast<convoke_transport>(transport), &value));
  return value;
}

void bind_comm(nb::module_& module) {
  module.def("create", create, nb::arg("rank").none(), nb::arg("size"), nb::arg("store").none(),
             nb::arg("settings"));
  nb::class_<Comm>(module, "Comm")
      .def("address", [](const Comm& comm) { return uintptr_t(comm.share().get()); })
      .def("rank", [](const Comm& comm) { return convoke_comm_rank(comm.share().get()); })
      .def("size", [](const Comm& comm) { return convoke_comm_size(comm.share().get()); })
      .def("abort",
           [](const Comm& comm) {
             const auto handle = comm.share();
             check(without_gil([&] { return convoke_comm_abort(handle.get()); }));
           })
      .def("close", &Comm::close)
      .def("failure", failure)
      .def("peer_info", peer_info)
      .def("counter", counter);
}

}  // namespace

void check(convoke_status status) {
  if (status == CONVOKE_OK) return;
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  throw_error(error_of(outcome));
}

// An exiting Python ends a daemon thread here by unwinding it, which would abort the process.
void take_gil_back(PyThreadState* state) noexcept try { PyEval_RestoreThread(state); } catch (...) {
  for (;;) pause();
}

Comm::Comm(convoke_comm* adopted) : handle_(adopted, destroy) {}

std::shared_ptr<convoke_comm> Comm::share() const {
  if (handle_) return handle_;
  throw_error(error_of(CONVOKE_ERROR_INVALID_ARGUMENT, "the communicator is closed", {}));
}

}  // namespace convoke::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace convoke::python;
  // A daemon thread that is still in a call at exit holds its handles for good.
  nb::set_leak_warnings(false);
  bind_request(module);
  bind_callbacks(module);
  bind_comm(module);
  bind_calls(module);
  bind_memory(module);
  bind_job_status(module);
}
