#include "os/signal_shield.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "os/thread.hpp"

namespace convoke::os {
namespace {

// Shields are serialised, or a second one would take the library's handlers for the program's.
std::mutex& one_at_a_time() {
  static std::mutex& mutex = *new std::mutex;
  return mutex;
}

// Whether the code is the library's, or was loaded after it, as its dependencies and plug-ins are.
// Any other new handler was installed by one of the program's threads, and must stay.
bool came_with(std::string_view library, void* code) {
  Dl_info symbol;
  link_map* object = nullptr;
  if (::dladdr1(code, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) {
    return false;
  }
  for (; object != nullptr; object = object->l_prev) {
    if (std::string_view(object->l_name).find(library) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

SignalShield::SignalShield(std::string_view library) : library_(library), turn_(one_at_a_time()) {
  const sigset_t blocked = all_signals_but_faults();
  pthread_sigmask(SIG_BLOCK, &blocked, &mask_);
  for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, nullptr, &actions_[signal]);
}

SignalShield::~SignalShield() {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction now = {};
    if (::sigaction(signal, nullptr, &now) == 0 && now.sa_handler != actions_[signal].sa_handler &&
        came_with(library_, reinterpret_cast<void*>(now.sa_handler))) {
      ::sigaction(signal, &actions_[signal], nullptr);
    }
  }
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

}  // namespace convoke::os
