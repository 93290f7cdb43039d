#include "rendezvous/stores/store.hpp"

#include "base/text.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke {

std::optional<std::string> PolledStore::get(const std::string& key, Time until) {
  while (true) {
    waiter_.check_stop();
    std::optional<std::string> value = try_get(key, until);
    if (value || Clock::now() >= until) return value;
    waiter_.pause(until);
  }
}

std::string name_chair(const JoinOptions& options) {
  if (!options.launch.first_on_store_host.has_value()) return "rank 0";
  return text("the first rank on {}", options.store->host);
}

std::unique_ptr<Store> open_store(const JoinOptions& options, const Waiter& waiter) {
  const StoreAddress& address = *options.store;
  switch (address.kind) {
    case StoreAddress::Kind::file:
      return open_file_store(address, waiter);
    case StoreAddress::Kind::redis:
      return open_redis_store(address, waiter);
    case StoreAddress::Kind::custom:
      return open_custom_store(address, waiter);
    case StoreAddress::Kind::tcp:
    case StoreAddress::Kind::local:
      break;
  }
  return options.chairs() ? serve_tcp_store(options, waiter) : dial_tcp_store(options, waiter);
}

}  // namespace convoke
