// A libfabric.so.1 for tests, which stands in front of a real one and behaves like the most
// demanding hardware. It requires FI_CONTEXT2, FI_MR_LOCAL and FI_MR_ENDPOINT, has short messages
// and tags, refuses some posts, reorders completions, and has no wait object, inject or cancel.
// A broken rule ends the process with status 70.
//
//   STRICT_LIBFABRIC  the real library's path
//   STRICT_EFA       if set, it is provider efa of libfabric 1.18 or later, and demands all that
//                    spares that provider copies and calls to the GPU's driver
#pragma once

#include <cstddef>
#include <cstdint>

// Tests find it as `strict_record`.
struct StrictRecord {
  size_t largest_registration = SIZE_MAX;  // a test may lower it, as a memlock limit would
  bool cancels = false;                    // fi_cancel works
  bool loses_acknowledgements = false;     // sends never complete

  bool needs_gpu_driver = false;  // FI_OPT_CUDA_API_PERMITTED cannot be turned off

  // What moves within these addresses is counted.
  uintptr_t watched_begin = 0;
  uintptr_t watched_end = 0;
  size_t watched_bytes = 0;

  size_t open_registrations = 0;
  size_t closed_while_used = 0;  // registrations
  int last_gpu = -1;             // the ordinal in the last registration of FI_HMEM_CUDA
};
