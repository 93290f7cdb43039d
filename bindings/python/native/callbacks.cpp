// Stores and operators, through which the library's threads call Python.
#include <cxxabi.h>
#include <unistd.h>

#include <cstring>

#include "handles.hpp"

namespace convoke::python {
namespace {

// The Python side has kept any exception, to raise it as the cause of the library's error.
template <class Body>
convoke_status with_gil(Body body) noexcept {
  const nb::gil_scoped_acquire acquired;
  if (!acquired) return CONVOKE_ERROR_SYSTEM;  // the interpreter is exiting
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();  // an exiting Python is ending this thread, which would abort the process
  } catch (...) {
    return CONVOKE_ERROR_SYSTEM;
  }
}

nb::handle object_in(void* context) { return static_cast<PyObject*>(context); }

convoke_status set_key(void* context, const char* key, const void* value, size_t size) {
  return with_gil([&] {
    object_in(context).attr("set")(key, nb::bytes(value, size));
    return CONVOKE_OK;
  });
}

convoke_status get_key(void* context, const char* key, int64_t wait_ms, void* value,
                       size_t capacity, size_t* size) {
  return with_gil([&] {
    const nb::object found = object_in(context).attr("get")(key, wait_ms);
    if (found.is_none()) return CONVOKE_PENDING;
    const auto bytes = nb::cast<nb::bytes>(found);
    *size = bytes.size();
    if (*size > 0 && *size <= capacity) std::memcpy(value, bytes.data(), *size);
    return CONVOKE_OK;
  });
}

convoke_status remove_key(void* context, const char* key) {
  return with_gil([&] {
    object_in(context).attr("remove")(key);
    return CONVOKE_OK;
  });
}

void release_store(void* context) {
  with_gil([&] {
    object_in(context).dec_ref();
    return CONVOKE_OK;
  });
}

Store custom_store(nb::handle backend) {
  const convoke_store_callbacks callbacks{sizeof callbacks, 0,          backend.ptr(), set_key,
                                          get_key,          remove_key, release_store};
  convoke_store* store = nullptr;
  check(convoke_store_create_custom(&callbacks, &store));
  backend.inc_ref();
  return {.handle = {store, convoke_store_destroy}};
}

Store named_store(const char* url) {
  convoke_store* store = nullptr;
  check(convoke_store_create(url, &store));
  return {.handle = {store, convoke_store_destroy}};
}

convoke_status combine(void* context, const void* left, const void* right, void* out, size_t count,
                       convoke_dtype dtype) {
  return with_gil([&] {
    const auto view = [&](const void* data, int access) {
      const auto bytes = static_cast<Py_ssize_t>(count * convoke_dtype_size(dtype));
      return nb::steal(
          PyMemoryView_FromMemory(static_cast<char*>(const_cast<void*>(data)), bytes, access));
    };
    object_in(context)(view(left, PyBUF_READ), view(right, PyBUF_READ), view(out, PyBUF_WRITE),
                       static_cast<int>(dtype));
    return CONVOKE_OK;
  });
}

}  // namespace

void bind_callbacks(nb::module_& module) {
  nb::class_<Store>(module, "Store")
      .def_static("named", named_store)
      .def_static("custom", custom_store);

  // The caller keeps `function` alive.
  module.def("create_operator", [](const Comm& comm, nb::handle function, bool commutes) {
    convoke_op op = 0;
    check(convoke_op_create(comm.share().get(), combine, function.ptr(), commutes ? 1 : 0, &op));
    return op;
  });
  module.def("create_prescaled_sum", [](const Comm& comm, uintptr_t factor, int dtype) {
    convoke_op op = 0;
    check(convoke_op_create_prescaled_sum(comm.share().get(), reinterpret_cast<void*>(factor),
                                          static_cast<convoke_dtype>(dtype), &op));
    return op;
  });
  module.def("destroy_operator", [](const Comm& comm, convoke_op op) {
    check(convoke_op_destroy(comm.share().get(), op));
  });
}

}  // namespace convoke::python
