// Finding an array's memory, and the library's own buffers.
#include <nanobind/ndarray.h>

#include "handles.hpp"

namespace convoke::python {
namespace {

// With no format asked for, NumPy also exports the types that the buffer protocol cannot name.
uintptr_t address_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

template <class T>
nb::capsule owner_of(T value) {
  return {new T(std::move(value)), [](void* owned) noexcept { delete static_cast<T*>(owned); }};
}

// Gives an owner, the address, the count, and DLPack's type code and bits; or None if the array
// lacks the access or the layout.
template <class... Access>
nb::object import_dlpack(nb::handle capsule) {
  nb::ndarray<nb::c_contig, Access...> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) return nb::none();
  const nb::dlpack::dtype dtype = array.dtype();
  return nb::make_tuple(owner_of(array), reinterpret_cast<uintptr_t>(array.data()), array.size(),
                        dtype.code, dtype.lanes == 1 ? dtype.bits : 0);
}

nb::ndarray<nb::numpy, uint8_t> allocate(int memory, size_t bytes) {
  void* buffer = nullptr;
  check(without_gil([&] {
    return convoke_buffer_allocate(static_cast<convoke_memory>(memory), bytes, &buffer);
  }));
  const nb::capsule owner(buffer, [](void* owned) noexcept { convoke_buffer_free(owned); });
  return {buffer, {bytes}, owner};
}

nb::capsule register_memory(uintptr_t address, size_t bytes) {
  convoke_registration* registration = nullptr;
  check(convoke_buffer_register(reinterpret_cast<void*>(address), bytes, &registration));
  return owner_of(std::shared_ptr<convoke_registration>(registration, convoke_buffer_deregister));
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def("address_of", address_of)
      .def("read_dlpack", import_dlpack<nb::ro>)
      .def("write_dlpack", import_dlpack<>)
      .def("allocate", allocate)
      .def("register", register_memory);
}

}  // namespace convoke::python
