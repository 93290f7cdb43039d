// The operations, with the C ABI's own arguments. Each only starts its call: waiting for the
// request in slices is what lets Ctrl-C through.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "handles.hpp"

namespace convoke::python {
namespace {

// Flags, timeout_ms, algorithm and stream.
using Options = std::tuple<uint32_t, int64_t, std::optional<std::string>, uintptr_t>;

// What Python passes for each kind of parameter, and how it converts to what C takes.
struct Address {
  using Python = uintptr_t;
  static void* lower(uintptr_t address) { return reinterpret_cast<void*>(address); }
};

struct Flag {
  using Python = uintptr_t;
  static int* lower(uintptr_t address) { return reinterpret_cast<int*>(address); }
};

struct Counts {
  using Python = std::vector<size_t>;
  static const size_t* lower(const Python& all) { return all.empty() ? nullptr : all.data(); }
};

template <class C, class Given = C>
struct Number {
  using Python = Given;
  static C lower(Given number) { return static_cast<C>(number); }
};

using Count = Number<size_t>;
using Dtype = Number<convoke_dtype, int>;
using Op = Number<convoke_op>;
using Rank = Number<int>;
using Tag = Number<int>;

template <class Call>
Request start(const Comm& comm, const Options& given, Call call) {
  const auto& [flags, timeout_ms, algorithm, stream] = given;
  convoke_request* request = nullptr;
  const convoke_options options{.struct_size = sizeof options,
                                .flags = flags,
                                .request = &request,
                                .timeout_ms = timeout_ms,
                                .algorithm = algorithm ? algorithm->c_str() : nullptr,
                                .stream = Address::lower(stream)};
  const auto handle = comm.share();
  check(without_gil([&] { return call(handle.get(), &options); }));
  return {.handle = {request, convoke_request_free}};
}

template <auto function, class... Parameters>
Request operation(const Comm& comm, const Options& given,
                  const typename Parameters::Python&... arguments) {
  return start(comm, given, [&](convoke_comm* handle, const convoke_options* options) {
    return function(handle, Parameters::lower(arguments)..., options);
  });
}

Request receive(const Comm& comm, const Options& given, uintptr_t buffer, size_t count, int dtype,
                int source, int tag) {
  auto envelope = std::make_unique<convoke_envelope>(convoke_envelope CONVOKE_ENVELOPE_INIT);
  Request request = start(comm, given, [&](convoke_comm* handle, const convoke_options* options) {
    return convoke_recv(handle, Address::lower(buffer), count, Dtype::lower(dtype), source, tag,
                        envelope.get(), options);
  });
  request.envelope = std::move(envelope);
  return request;
}

template <class Function, class... Arguments>
std::pair<Comm, Request> derive(Function function, const Comm& parent, const Options& given,
                                Arguments... arguments) {
  convoke_comm* child = nullptr;
  Request request = start(parent, given, [&](convoke_comm* handle, const convoke_options* options) {
    return function(handle, arguments..., options, &child);
  });
  return {Comm(child), std::move(request)};
}

void bind_groups(nb::module_& module) {
  using Ranks = std::vector<int>;
  module.def("split", [](const Comm& comm, const Options& options, int color, int key) {
    return derive(convoke_comm_split, comm, options, color, key);
  });
  module.def(
      "subgroup", [](const Comm& comm, const Options& options, const Ranks& members, uint64_t tag) {
        return derive(convoke_comm_subgroup, comm, options, members.data(), members.size(), tag);
      });
  module.def("agree", operation<convoke_comm_agree, Flag>);
  module.def("shrink", [](const Comm& comm, const Options& options, const Ranks& exclude) {
    return derive(convoke_comm_shrink, comm, options, exclude.data(), exclude.size());
  });
  module.def(
      "grow",
      [](const Comm& comm, const Options& options, int size, const Store* store) {
        return derive(convoke_comm_grow, comm, options, size,
                      store != nullptr ? store->handle.get() : nullptr);
      },
      nb::arg("comm"), nb::arg("options"), nb::arg("size"), nb::arg("store").none());
}

}  // namespace

void bind_calls(nb::module_& module) {
  using A = Address;
  module.def("barrier", operation<convoke_barrier>)
      .def("broadcast", operation<convoke_broadcast, A, Count, Dtype, Rank>)
      .def("allreduce", operation<convoke_allreduce, A, A, Count, Dtype, Op>)
      .def("reduce", operation<convoke_reduce, A, A, Count, Dtype, Op, Rank>)
      .def("scan", operation<convoke_scan, A, A, Count, Dtype, Op>)
      .def("reduce_scatter", operation<convoke_reduce_scatter, A, A, Count, Dtype, Op>)
      .def("reduce_scatterv", operation<convoke_reduce_scatterv, A, Counts, Counts, A, Dtype, Op>)
      .def("allgather", operation<convoke_allgather, A, A, Count, Dtype>)
      .def("allgatherv", operation<convoke_allgatherv, A, A, Counts, Counts, Dtype>)
      .def("gather", operation<convoke_gather, A, A, Count, Dtype, Rank>)
      .def("gatherv", operation<convoke_gatherv, A, Count, A, Counts, Counts, Dtype, Rank>)
      .def("scatter", operation<convoke_scatter, A, A, Count, Dtype, Rank>)
      .def("scatterv", operation<convoke_scatterv, A, Counts, Counts, A, Count, Dtype, Rank>)
      .def("alltoall", operation<convoke_alltoall, A, A, Count, Dtype>)
      .def("alltoallv", operation<convoke_alltoallv, A, Counts, Counts, A, Counts, Counts, Dtype>)
      .def("send", operation<convoke_send, A, Count, Dtype, Rank, Tag>)
      .def("recv", receive);
  bind_groups(module);
}

}  // namespace convoke::python
