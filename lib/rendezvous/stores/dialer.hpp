// Reaches a store that may not be up yet, and whose name may not resolve yet. All of its addresses
// are tried at once and again and again, so a dead one delays nothing.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/stores/channel.hpp"
#include "rendezvous/stores/endpoint.hpp"

namespace convoke {

class StoreDialer {
 public:
  // Whether a connection counts once it is made, or only once the server has said something.
  enum class Ready : uint8_t { connected, greeted };

  StoreDialer(const StoreAddress& address, Ready ready, const Waiter& waiter);
  ~StoreDialer();

  std::optional<StoreChannel> dial(Time until);

  // Notes why the last channel was of no use. Its address is tried again later.
  void reject(std::string reason);

  // "10.0.0.1: Connection refused; fd00::1: no answer".
  std::string describe_attempts() const;

 private:
  class Lookup;

  struct Attempt {
    StoreEndpoint endpoint;
    os::Descriptor socket;
    bool connected = false;
    Time restart;  // when to open a new socket
    std::string problem;
  };

  void refresh_addresses();
  void start(Attempt& attempt) const;
  void give_up(Attempt& attempt, std::string problem) const;
  bool advance(Attempt& attempt) const;

  std::string host_;
  uint16_t port_;
  Ready ready_;
  const Waiter& waiter_;
  std::vector<Attempt> attempts_;
  size_t last_ = 0;
  std::unique_ptr<Lookup> lookup_;
  Time next_lookup_ = kNever;
  std::string lookup_problem_ = "the name service has not answered";
};

}  // namespace convoke
