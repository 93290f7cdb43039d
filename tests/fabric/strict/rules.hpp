// The objects that the strict library hands out, and the rules that it holds their user to.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <sys/uio.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "strict.hpp"

extern "C" [[gnu::visibility("default")]] StrictRecord strict_record;

namespace strict {

inline constexpr size_t kLargestMessage = 100'000;
inline constexpr uint64_t kTagFormat = 0xaa;

inline void demand(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "strict libfabric: %s\n", rule);
  std::_Exit(70);
}

// The user holds a pointer to the Face, whose operations lead back here.
template <class Face, class Self>
struct Proxy : Face {
  static Self& of(void* face) { return *static_cast<Self*>(static_cast<Face*>(face)); }

  Face* real = nullptr;
};

struct Fabric : Proxy<fid_fabric, Fabric> {};

struct Domain : Proxy<fid_domain, Domain> {
  bool reaches_gpus = false;
  std::set<uint64_t> keys;
};

struct Endpoint;

struct Memory : Proxy<fid_mr, Memory> {
  Domain* domain;
  iovec range;
  uint64_t access;
  Endpoint* endpoint = nullptr;
  bool enabled = false;
};

struct Queue : Proxy<fid_cq, Queue> {
  Endpoint* endpoint = nullptr;
};

struct Endpoint : Proxy<fid_ep, Endpoint> {
  // False if the post is to be refused for now.
  bool admit(iovec bytes, void* descriptor, uint64_t tag, uint64_t access, void* context) {
    demand(!must_close, "memory was deregistered while an operation used it");
    demand(bytes.iov_len <= kLargestMessage, "a message is longer than max_msg_size");
    demand(tag <= 0xff, "a tag does not fit mem_tag_format");
    check_memory(bytes, static_cast<Memory*>(descriptor), access);
    check_context(static_cast<char*>(context));
    return ++posts % 7 != 0;
  }

  void check_memory(iovec bytes, Memory* memory, uint64_t access) const {
    demand(memory != nullptr, "FI_MR_LOCAL: a buffer has no descriptor");
    demand(bound.contains(memory) && memory->enabled,
           "FI_MR_ENDPOINT: a descriptor is not bound to this endpoint and enabled");
    const auto begin = reinterpret_cast<uintptr_t>(bytes.iov_base);
    const auto first = reinterpret_cast<uintptr_t>(memory->range.iov_base);
    demand(begin >= first && begin + bytes.iov_len <= first + memory->range.iov_len,
           "FI_MR_LOCAL: a buffer lies outside its registration");
    demand((memory->access & access) != 0, "FI_MR_LOCAL: a registration lacks the access");
  }

  void check_context(char* context) const {
    demand(context != nullptr, "FI_CONTEXT2: an operation has no context");
    const auto next = pending.upper_bound(context - sizeof(fi_context2));
    demand(next == pending.end() || next->first >= context + sizeof(fi_context2),
           "FI_CONTEXT2: a context overlaps one that is in use");
  }

  void begin(iovec bytes, void* descriptor, void* context) {
    std::memset(context, kScribble, sizeof(fi_context2));
    pending[static_cast<char*>(context)] = static_cast<Memory*>(descriptor);
    const auto address = reinterpret_cast<uintptr_t>(bytes.iov_base);
    if (address >= strict_record.watched_begin && address < strict_record.watched_end) {
      strict_record.watched_bytes += bytes.iov_len;
    }
  }

  void end(void* context) {
    if (pending.erase(static_cast<char*>(context)) > 0) check_scribble(static_cast<char*>(context));
  }

  static void check_scribble(const char* context) {
    for (size_t i = 0; i < sizeof(fi_context2); ++i) {
      demand(context[i] == kScribble, "FI_CONTEXT2: a context changed while it was in use");
    }
  }

  static constexpr char kScribble = 0x5a;

  std::set<Memory*> bound;
  std::map<char*, Memory*> pending;  // by context
  bool must_close = false;           // since memory has been taken from a pending operation
  bool may_call_gpu_driver = false;
  unsigned posts = 0;
};

}  // namespace strict
