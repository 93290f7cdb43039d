// The C ABI: making, ending and asking about communicators.
#include <cstdio>

#include "handles.hpp"
#include "memory/vendor.hpp"
#include "os/thread.hpp"

using namespace convoke;
using namespace convoke::abi;

namespace {

convoke_comm*& cleared(convoke_comm** result) {
  return required(result, "the pointer for the new communicator") = nullptr;
}

template <class T>
std::span<const T> array_of(const T* items, size_t count, std::string_view name) {
  return count == 0 ? std::span<const T>() : std::span(&required(items, name), count);
}

Overrides read_overrides(const convoke_comm_config& config) {
  Overrides overrides;
  if ((config.flags & CONVOKE_CONFIG_RANK) != 0) {
    overrides.rank = config.rank;
  } else if (config.rank != 0) {
    refuse("config gives a rank, but its flags lack CONVOKE_CONFIG_RANK");
  }
  if (config.size != 0) overrides.size = config.size;
  if (config.store != nullptr) overrides.store = config.store->address;
  for (const auto& [name, value] : array_of(config.settings, config.setting_count, "settings")) {
    const std::string key = &required(name, "a setting's name");
    overrides.settings.emplace_back(key, &required(value, "the value of " + key));
  }
  return overrides;
}

// Runs `work` on a new thread, and then completes `request`. `parent` lives until the work is over.
std::thread work_for(const char* thread_name, std::shared_ptr<Request> request,
                     Communicator::Ptr parent, std::function<void()> work) {
  return os::start_thread(thread_name, [request = std::move(request), parent = std::move(parent),
                                        work = std::move(work)]() mutable {
    std::optional<Error> error;
    try {
      work();
    } catch (...) {
      error = current_error();
    }
    work = nullptr;
    parent = nullptr;
    request->complete(std::move(error)).run();
  });
}

// The caller may be a completion callback that the thread itself is running.
void end_thread(std::thread thread) {
  if (thread.get_id() == std::this_thread::get_id()) thread.detach();
  if (thread.joinable()) thread.join();
}

// Runs `make` on this thread or, for an asynchronous call, on a new one.
convoke_comm* make_handle(Communicator::Maker make, Communicator::Ptr parent,
                          RequestOutlet& outlet) {
  auto handle = std::make_unique<convoke_comm>();
  auto work = [make = std::move(make), slot = handle->slot] { slot->deliver(make(slot->stop())); };
  if (!outlet) {
    work();
    return handle.release();
  }
  handle->creation = std::make_shared<Request>();
  handle->maker = work_for("convoke-create", handle->creation, std::move(parent), std::move(work));
  outlet.put(handle->creation);
  return handle.release();
}

}  // namespace

convoke_status convoke_comm_create(const convoke_comm_config* config, convoke_comm** comm) {
  return guarded(nullptr, config, [&] {
    convoke_comm*& result = cleared(comm);
    const convoke_comm_config given = config != nullptr
                                          ? read_struct(config, CONVOKE_CONFIG_RANK, "config")
                                          : convoke_comm_config{};
    RequestOutlet outlet(given.request);
    os::reserve_standard_descriptors();
    const auto create = [settings = load_settings(read_overrides(given))](const auto& stop) {
      return Communicator::create(settings, stop);
    };
    open_current_device();
    result = make_handle(create, nullptr, outlet);
  });
}

convoke_status convoke_comm_split(convoke_comm* comm, int color, int key,
                                  const convoke_options* options, convoke_comm** part) {
  if (part != nullptr) *part = nullptr;
  return take_turn(comm, Operation::split, options, [&](Communicator& parent) {
    Options parsed(options);
    convoke_comm*& result = cleared(part);
    auto handle = std::make_unique<convoke_comm>();
    handle->creation = parent.split(
        color, key, parsed, [slot = handle->slot](auto child) { slot->deliver(std::move(child)); });
    parsed.outlet.put(handle->creation);
    if (color != CONVOKE_NO_COLOR) result = handle.release();
  });
}

convoke_status convoke_comm_subgroup(convoke_comm* comm, const int* members, size_t member_count,
                                     uint64_t tag, const convoke_options* options,
                                     convoke_comm** subgroup) {
  return guarded(comm, options, [&] {
    convoke_comm*& result = cleared(subgroup);
    Options parsed(options);
    auto handle = std::make_unique<convoke_comm>();
    handle->slot->deliver(
        communicator_of(comm).subgroup(array_of(members, member_count, "members"), tag));
    if (parsed.outlet) {
      const auto request = std::make_shared<Request>();
      request->complete(std::nullopt).run();
      parsed.outlet.put(request);
    }
    result = handle.release();
  });
}

convoke_status convoke_comm_agree(convoke_comm* comm, int* ok, const convoke_options* options) {
  std::optional<Options> parsed;
  Communicator::Agreer agree;
  const convoke_status begun =
      take_turn(comm, Operation::agree, options, [&](Communicator& communicator) {
        agree = communicator.begin_agreement(required(ok, "ok") != 0, parsed.emplace(options));
      });
  if (begun != CONVOKE_OK) return begun;

  return guarded(comm, [&] {
    auto work = [agree = std::move(agree), ok] { *ok = agree() ? 1 : 0; };
    if (!parsed->outlet) return work();
    end_thread(comm->take_agreer());
    const auto request = std::make_shared<Request>();
    const std::lock_guard lock(comm->mutex);
    comm->agreer = work_for("convoke-agree", request, comm->slot->share(), std::move(work));
    parsed->outlet.put(request);
  });
}

convoke_status convoke_comm_shrink(convoke_comm* comm, const int* exclude, size_t exclude_count,
                                   const convoke_options* options, convoke_comm** survivors) {
  return guarded(comm, options, [&] {
    convoke_comm*& result = cleared(survivors);
    Options parsed(options);
    auto shrink =
        communicator_of(comm).prepare_shrink(array_of(exclude, exclude_count, "exclude"), parsed);
    result = make_handle(std::move(shrink), comm->slot->share(), parsed.outlet);
  });
}

convoke_status convoke_comm_grow(convoke_comm* comm, int size, convoke_store* store,
                                 const convoke_options* options, convoke_comm** grown) {
  return guarded(comm, options, [&] {
    convoke_comm*& result = cleared(grown);
    Options parsed(options);
    os::reserve_standard_descriptors();
    auto grow = communicator_of(comm).prepare_grow(
        size, store != nullptr ? store->address : nullptr, parsed);
    result = make_handle(std::move(grow), comm->slot->share(), parsed.outlet);
  });
}

convoke_status convoke_comm_abort(convoke_comm* comm) {
  return guarded(comm, [&] {
    if (required(comm, "comm").is_inherited()) refuse_handle(comm);
    comm->slot->abort();
  });
}

convoke_status convoke_comm_destroy(convoke_comm* comm) {
  // A forked child has none of the threads to stop, and must not tell the peers that its parent is
  // leaving.
  if (comm == nullptr || comm->is_inherited()) return CONVOKE_OK;
  return guarded(nullptr, [&] {
    if (!comm->slot->close()) return;  // this is a callback that the first destroy is running
    end_thread(std::move(comm->maker));
    end_thread(comm->take_agreer());
    delete comm;
  });
}

int convoke_comm_rank(const convoke_comm* comm) {
  return comm != nullptr && comm->get() != nullptr ? comm->get()->rank() : -1;
}

int convoke_comm_size(const convoke_comm* comm) {
  return comm != nullptr && comm->get() != nullptr ? comm->get()->size() : -1;
}

convoke_status convoke_comm_outcome(const convoke_comm* comm, convoke_outcome* outcome) {
  return guarded(comm, [&] {
    // The request is read first, since the communicator appears before it ends.
    const Request* creation = required(comm, "comm").creation.get();
    const convoke_status created = creation != nullptr ? creation->status() : CONVOKE_OK;
    if (created == CONVOKE_PENDING) return write_outcome(outcome, created, nullptr);
    const Error* error =
        created == CONVOKE_OK ? communicator_of(comm).failure() : creation->error();
    write_outcome(outcome, error != nullptr ? error->status : CONVOKE_OK, error);
  });
}

size_t convoke_comm_last_error(const convoke_comm* comm, char* message, size_t capacity) {
  if (message == nullptr) capacity = 0;
  if (comm == nullptr || comm->is_inherited()) return std::snprintf(message, capacity, "%s", "");
  const std::lock_guard lock(comm->mutex);
  return std::snprintf(message, capacity, "%s", comm->last_error.c_str());
}

convoke_status convoke_comm_peer_info(const convoke_comm* comm, int rank, convoke_peer_info* info) {
  return guarded(comm, [&] { write_struct(info, communicator_of(comm).peer_info(rank), "info"); });
}

convoke_status convoke_comm_counter(const convoke_comm* comm, convoke_counter counter, int peer,
                                    convoke_transport transport, uint64_t* value) {
  return guarded(comm, [&] {
    required(value, "value") = communicator_of(comm).counter(counter, peer, transport);
  });
}
