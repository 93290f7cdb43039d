// The drop-in's calls reach these definitions first, since the program comes before its libraries.
#include "spy.hpp"

#include <convoke.h>
#include <dlfcn.h>

#include <span>

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

convoke_status convoke_comm_create(const convoke_comm_config* config, convoke_comm** comm) {
  spy::settings.clear();
  for (const auto& [name, value] : std::span(config->settings, config->setting_count)) {
    spy::settings[name] = value;
  }
  return REAL(convoke_comm_create)(config, comm);
}

convoke_status convoke_allreduce(convoke_comm* comm, const void* send, void* recv, size_t count,
                                 convoke_dtype dtype, convoke_op op,
                                 const convoke_options* options) {
  if ((options->flags & CONVOKE_OPTION_STREAM) != 0) ++spy::allreduces_that_held_their_stream;
  return REAL(convoke_allreduce)(comm, send, recv, count, dtype, op, options);
}
