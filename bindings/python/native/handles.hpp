// The extension module holds what Python cannot: the C ABI's handles, callbacks and raw memory.
// Names, checks and documentation are in the package's Python files.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

#include "convoke.h"

namespace convoke::python {

namespace nb = nanobind;

// Raises the thread's last failure as one of the package's exceptions.
void check(convoke_status status);

void take_gil_back(PyThreadState* state) noexcept;

// The library's threads run Python callbacks, so nothing may wait for them while it has the GIL.
template <class Body>
auto without_gil(Body body) {
  struct Released {
    ~Released() { take_gil_back(state); }
    PyThreadState* state = PyEval_SaveThread();
  } released;
  return body();
}

struct Request {
  std::unique_ptr<convoke_request, decltype(&convoke_request_free)> handle{nullptr,
                                                                           convoke_request_free};
  // On the heap, where it stays put while the request is moved.
  std::unique_ptr<convoke_envelope> envelope;
};

struct Store {
  std::unique_ptr<convoke_store, decltype(&convoke_store_destroy)> handle{nullptr,
                                                                          convoke_store_destroy};
};

class Comm {
 public:
  explicit Comm(convoke_comm* adopted);

  // Each call holds a share, so that another thread's `close` cannot destroy the handle under it.
  std::shared_ptr<convoke_comm> share() const;
  void close() { const auto last = std::move(handle_); }

 private:
  std::shared_ptr<convoke_comm> handle_;
};

void bind_calls(nb::module_& module);
void bind_callbacks(nb::module_& module);
void bind_job_status(nb::module_& module);
void bind_memory(nb::module_& module);

}  // namespace convoke::python
