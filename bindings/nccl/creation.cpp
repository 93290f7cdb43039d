// The ways to make a communicator.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <random>
#include <span>
#include <string_view>

#include "errors.hpp"
#include "group.hpp"
#include "settings.hpp"

namespace convoke::nccl {
namespace {

using Store = std::shared_ptr<convoke_store>;

constexpr uint64_t kGrowTag = 1;

Store store_of(const convoke_ticket& ticket) {
  convoke_store* store = nullptr;
  const convoke_status status = convoke_store_create_from_ticket(&ticket, &store);
  if (status == CONVOKE_ERROR_INVALID_ARGUMENT) {
    refuse(
        "the unique id does not come from ncclGetUniqueId in this release of Convoke's libnccl, "
        "which every rank must load");
  }
  check(status);
  return {store, convoke_store_destroy};
}

Store unique_local_store() {
  std::random_device source;
  const std::string url =
      "local://nccl-" + std::to_string(source()) + "-" + std::to_string(source());
  convoke_store* store = nullptr;
  check(convoke_store_create(url.c_str(), &store));
  return {store, convoke_store_destroy};
}

bool is_blocking(const Config* config, bool otherwise) {
  if (config != nullptr && config->preamble.magic != Preamble::kMagic) {
    refuse("the config does not start from NCCL_CONFIG_INITIALIZER");
  }
  const int chosen = config != nullptr ? config->blocking : Config::kUnset;
  if (chosen != Config::kUnset && chosen != 0 && chosen != 1) {
    refuse("the config's blocking is " + std::to_string(chosen) + ", not 0 or 1");
  }
  const char* variable = std::getenv("NCCL_COMM_BLOCKING");
  const std::string_view forced = variable != nullptr ? variable : "";
  if (forced == "0" || forced == "1") return forced == "1";
  return chosen == Config::kUnset ? otherwise : chosen == 1;
}

Request start_creation(Communicator& comm, int size, int rank, convoke_store* store) {
  const std::vector<Setting> translated = translated_settings();
  std::vector<convoke_setting> settings;
  settings.reserve(translated.size());
  for (const auto& [name, value] : translated) settings.push_back({name, value.c_str()});
  convoke_request* request = nullptr;
  const convoke_comm_config config = {.struct_size = sizeof config,
                                      .flags = CONVOKE_CONFIG_RANK,
                                      .rank = rank,
                                      .size = size,
                                      .store = store,
                                      .settings = settings.data(),
                                      .setting_count = settings.size(),
                                      .request = &request};
  const Gpu::Scope scope(comm.gpu());
  convoke_comm* inner = nullptr;
  check(convoke_comm_create(&config, &inner));
  Request creation = own(request);
  comm.adopt(inner, creation);
  return creation;
}

// Gives the program its handles at once, as another thread may need them to abort, and takes them
// back if the call fails outside a group.
Result hand_out(std::span<const Communicator::Ptr> made, Handle* handles, Batch::Call call) {
  for (size_t index = 0; index < made.size(); ++index) handles[index] = made[index]->handle();
  try {
    return Batch::submit(
        {[call = std::move(call), all = std::vector(made.begin(), made.end())](Batch& batch) {
          try {
            call(batch);
          } catch (...) {
            for (const Communicator::Ptr& comm : all) comm->fail_creation(std::current_exception());
            throw;
          }
        }});
  } catch (...) {
    for (size_t index = 0; index < made.size(); ++index) {
      made[index]->revoke();
      made[index]->free_handle();
      handles[index] = nullptr;
    }
    throw;
  }
}

Result join(Handle* handle, int size, const UniqueId& id, int rank, const Config* config) {
  required(handle, "comm") = nullptr;
  if (rank < 0 || rank >= size) {
    refuse("there is no rank " + std::to_string(rank) + " among " + std::to_string(size));
  }
  const Store store = store_of(std::bit_cast<convoke_ticket>(id));
  const auto comm = Communicator::make(Gpu::current(), is_blocking(config, true));
  return hand_out({&comm, 1}, handle, [=](Batch& batch) {
    batch.await(comm, start_creation(*comm, size, rank, store.get()));
  });
}

UniqueId issue_id() {
  convoke_ticket ticket;
  check(convoke_ticket_issue(&ticket));
  return std::bit_cast<UniqueId>(ticket);
}

// NCCL lets any one of the existing ranks hold the id, and does not tell the others which.
UniqueId share_grow_id(convoke_comm* comm, const std::optional<UniqueId>& own) {
  const UniqueId none = {};
  std::vector<UniqueId> ids(convoke_comm_size(comm));
  check(convoke_allgather(comm, own ? &*own : &none, ids.data(), sizeof none, CONVOKE_UINT8,
                          nullptr));
  std::erase(ids, none);
  if (ids.empty())
    refuse("no rank has an id to grow with: one must call ncclCommGetUniqueId first");
  if (std::ranges::count(ids, ids.front()) != std::ssize(ids)) {
    refuse("the ranks have different ids to grow with: only one may call ncclCommGetUniqueId");
  }
  return ids.front();
}

// It works on a copy of the parent, so that a failure or an abort leaves the parent usable.
void start_growing(Communicator& parent, Communicator& grown, int size,
                   const std::optional<UniqueId>& id) {
  convoke_comm* ranks = parent.inner_for_splits();
  if (size <= convoke_comm_size(ranks)) {
    refuse("nRanks is " + std::to_string(size) + ", but it must be more than the present " +
           std::to_string(convoke_comm_size(ranks)));
  }
  const std::optional<UniqueId> issued = parent.exchange_grow_id(std::nullopt);
  grown.create_from(subgroup_without(ranks, {}, kGrowTag), [=](convoke_comm* copy) {
    const UniqueId shared = share_grow_id(copy, id ? id : issued);
    const Store store = store_of(std::bit_cast<convoke_ticket>(shared));
    convoke_comm* inner = nullptr;
    check(convoke_comm_grow(copy, size, store.get(), nullptr, &inner));
    return inner;
  });
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) {
  return guarded([&] { required(version, "version") = kVersion; });
}
PROFILING_TWIN(ncclGetVersion);

Result ncclGetUniqueId(UniqueId* id) {
  return guarded([&] {
    UniqueId& result = required(id, "uniqueId");
    result = issue_id();
  });
}
PROFILING_TWIN(ncclGetUniqueId);

Result ncclCommInitRank(Handle* handle, int size, UniqueId id, int rank) {
  return guarded([&] { return join(handle, size, id, rank, nullptr); });
}
PROFILING_TWIN(ncclCommInitRank);

Result ncclCommInitRankConfig(Handle* handle, int size, UniqueId id, int rank, Config* config) {
  return guarded([&] { return join(handle, size, id, rank, config); });
}
PROFILING_TWIN(ncclCommInitRankConfig);

// Every rank lists the same ids, and one is enough.
Result ncclCommInitRankScalable(Handle* handle, int size, int rank, int id_count, UniqueId* ids,
                                Config* config) {
  return guarded([&] {
    if (id_count < 1) refuse("nId is " + std::to_string(id_count) + ", not 1 or more");
    return join(handle, size, required(ids, "commIds"), rank, config);
  });
}
PROFILING_TWIN(ncclCommInitRankScalable);

Result ncclCommInitAll(Handle* handles, int size, const int* devices) {
  return guarded([&] {
    required(handles, "comm");
    if (size < 1) refuse("ndev is " + std::to_string(size) + ", not 1 or more");
    std::vector<Gpu> gpus(size);
    for (int rank = 0; rank < size; ++rank) {
      gpus[rank] = Gpu::numbered(devices != nullptr ? devices[rank] : rank);
    }
    std::vector<Communicator::Ptr> comms(size);
    for (int rank = 0; rank < size; ++rank) comms[rank] = Communicator::make(gpus[rank], true);
    return hand_out(comms, handles, [=](Batch& batch) {
      const Store store = unique_local_store();
      for (int rank = 0; rank < size; ++rank) {
        batch.await(comms[rank], start_creation(*comms[rank], size, rank, store.get()));
      }
    });
  });
}
PROFILING_TWIN(ncclCommInitAll);

Result ncclCommSplit(Handle handle, int color, int key, Handle* part_handle, Config* config) {
  static_assert(kNoColor == CONVOKE_NO_COLOR);
  return guarded([&] {
    required(part_handle, "newcomm") = nullptr;
    const auto parent = Communicator::find(handle);
    const bool blocking = is_blocking(config, parent->blocking());
    const auto part = color != kNoColor ? Communicator::make(parent->gpu(), blocking) : nullptr;
    return hand_out({&part, part ? 1U : 0U}, part_handle, [=](Batch& batch) {
      convoke_request* request = nullptr;
      const convoke_options options = {.struct_size = sizeof options, .request = &request};
      convoke_comm* inner = nullptr;
      check(convoke_comm_split(parent->inner_for_splits(), color, key, &options, &inner));
      const Request creation = own(request);
      if (part) {
        part->adopt(inner, creation);
        part->track(creation, true);
      }
      batch.await(parent, creation);
    });
  });
}
PROFILING_TWIN(ncclCommSplit);

// The program names who is left out, and the parent may live on: that is Convoke's subgroup.
Result ncclCommShrink(Handle handle, int* excluded_ranks, int excluded_count, Handle* rest_handle,
                      Config* config, int flags) {
  return guarded([&] {
    required(rest_handle, "newcomm") = nullptr;
    const auto parent = Communicator::find(handle);
    if ((flags & ~kShrinkAborts) != 0) refuse("shrinkFlags has an unknown flag");
    if (excluded_count < 0) refuse("excludeRanksCount is negative");
    if (excluded_count > 0) required(excluded_ranks, "excludeRanksList");
    const std::vector excluded(excluded_ranks, excluded_ranks + excluded_count);
    const auto rest = Communicator::make(parent->gpu(), is_blocking(config, parent->blocking()));
    return hand_out({&rest, 1}, rest_handle, [=](Batch&) {
      rest->adopt(subgroup_without(parent->inner(), excluded), nullptr);
      if (flags == kShrinkAborts) parent->revoke();
    });
  });
}
PROFILING_TWIN(ncclCommShrink);

Result ncclCommGetUniqueId(Handle handle, UniqueId* id) {
  return guarded([&] {
    UniqueId& result = required(id, "uniqueId");
    const auto comm = Communicator::find(handle);
    result = issue_id();
    comm->exchange_grow_id(result);
  });
}
PROFILING_TWIN(ncclCommGetUniqueId);

// A new rank passes no communicator, and joins as it would any other group.
Result ncclCommGrow(Handle handle, int size, const UniqueId* id, int rank, Handle* grown_handle,
                    Config* config) {
  return guarded([&] {
    required(grown_handle, "newcomm") = nullptr;
    if (handle == nullptr) {
      return join(grown_handle, size, required(id, "a new rank's uniqueId"), rank, config);
    }
    const auto parent = Communicator::find(handle);
    if (rank != kExistingRank) {
      refuse("an existing rank keeps its number, so it passes -1, not " + std::to_string(rank));
    }
    const auto given = id != nullptr ? std::optional(*id) : std::nullopt;
    const auto grown = Communicator::make(parent->gpu(), is_blocking(config, parent->blocking()));
    return hand_out({&grown, 1}, grown_handle, [=](Batch& batch) {
      start_growing(*parent, *grown, size, given);
      batch.await_creation(grown);
    });
  });
}
PROFILING_TWIN(ncclCommGrow);

}  // extern "C"
}  // namespace convoke::nccl
