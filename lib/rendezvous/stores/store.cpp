#include "rendezvous/stores/store.hpp"

#include "base/text.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke {

std::string name_coordinator(const JoinOptions& options) {
  if (!options.launch.first_on_store_host.has_value()) return "rank 0";
  return text("the first rank on {}", options.store->host);
}

std::unique_ptr<Store> make_store(const JoinOptions& options, network::EventLoop& loop,
                                  const MeetingClock& clock) {
  using Kind = StoreAddress::Kind;
  const StoreAddress& address = *options.store;
  StoreMaker* make = make_store_client;
  if (address.kind == Kind::file) make = make_file_store;
  if (address.kind == Kind::redis) make = make_redis_store;
  if (address.kind == Kind::custom) make = make_custom_store;
  if (address.is_served_by_a_rank() && options.coordinates()) make = make_served_store;
  return make(options, loop, clock);
}

}  // namespace convoke
