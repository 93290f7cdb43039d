// libfabric, loaded on first use. Most of its interface is inline, and calls through the objects.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <string>
#include <string_view>

#include "os/signal_shield.hpp"

namespace convoke::fabric {

struct Library {
  // Throws if it cannot be loaded.
  static const Library& get();

  decltype(&fi_version) version;
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

// Protects the program's signal handlers. Providers install their own as they are loaded, listed
// and opened.
struct Shield : os::SignalShield {
  Shield() : SignalShield("libfabric.so") {}
};

// What an error code of either sign means.
std::string explain(ssize_t code);

// Throws "libfabric cannot <action>: <the meaning>" if the result is an error.
void check(ssize_t result, std::string_view action);

struct FreeInfo {
  void operator()(fi_info* info) const { Library::get().freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// A copy of one entry of a list, or an empty entry.
Info copy_of(const fi_info* info);

struct Close {
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Close>;

// Owns what `make` opens through its argument.
template <class Object>
Owned<Object> open(std::string_view action, auto make) {
  Object* object = nullptr;
  check(make(&object), action);
  return Owned<Object>(object);
}

// Pads a struct with zeros, since a newer library may use fields that our headers lack.
template <class Struct>
struct WithRoom {
  Struct fields = {};
  std::byte room[128] = {};
};

}  // namespace convoke::fabric
