// Which store ranks meet through.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "convoke.h"
#include "network/address.hpp"

namespace convoke {

struct JoinOptions;

struct StoreAddress {
  enum class Kind : uint8_t { tcp, local, file, redis, custom, ticket };

  struct Ticket {
    uint64_t server = 0;
    std::string key;
    std::string prefix;  // of its meeting's keys
    std::vector<network::IpAddress> addresses;
  };

  Kind kind = Kind::tcp;
  std::string host;  // tcp, redis
  uint16_t port = 0;
  std::string path;  // file: the folder; local: the socket's name
  std::string user;  // redis
  std::string password;
  int database = 0;
  std::shared_ptr<const convoke_store_callbacks> callbacks;  // custom
  Ticket ticket;

  // Whether the address is literally a loopback one. A name that resolves to one does not count.
  bool on_loopback() const;

  // Whether only ranks on one host can use it.
  bool implies_one_host() const { return kind == Kind::local || on_loopback(); }

  bool is_served_by_a_rank() const { return kind == Kind::tcp || kind == Kind::local; }

  // The URL, without credentials.
  std::string describe() const;
};

inline constexpr std::string_view kStoreUrlForms =
    "host:port, tcp://host:port, tcp://[v6]:port, file:///dir, "
    "redis://[[user]:password@]host[:port][/db] or local://name";

// Neither contacts the store. Both throw on bad input.
std::shared_ptr<const StoreAddress> parse_store_url(std::string_view url);
std::shared_ptr<const StoreAddress> custom_store(const convoke_store_callbacks& callbacks);

// A ticket leads to a store that this process serves from the first call on, within the options'
// ports and interfaces.
convoke_ticket issue_ticket(const JoinOptions& options);
std::shared_ptr<const StoreAddress> store_of(const convoke_ticket& ticket);

// Any text that may have been meant as a store's URL, fit for a message.
std::string hide_credentials(std::string_view url);

}  // namespace convoke
