// Serves Convoke's own store from threads of its own. However many ranks there are, it holds only
// a few connections.
#pragma once

#include <map>
#include <mutex>

#include "network/acceptor.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::tcp_store {

// Any thread may call it.
class Server {
 public:
  explicit Server(std::vector<os::Descriptor> listeners);
  ~Server();

  // Until the first call, clients wait in the listeners' backlog. `ranks` is how many are expected.
  void start(const network::Credentials& credentials, int ranks);

  // A `get` waits on `loop`, which is the caller's.
  Async<std::optional<std::string>> answer(Request request, network::EventLoop& loop);

  struct Trouble {
    std::optional<network::Greeting> last_refusal;
    network::Acceptor::Source refused_source;
    std::string shortage;  // of descriptors
  };
  Trouble trouble() const;

 private:
  class Worker;

  struct Waiter {
    std::string key;
    network::EventLoop loop;
    std::weak_ptr<network::Event> event;
  };

  void set(const std::string& key, std::string value);
  void remove(const std::string& key);

  const std::vector<os::Descriptor> listeners_;

  mutable std::mutex mutex_;
  std::map<std::string, std::string> values_;
  size_t bytes_ = 0;
  std::vector<Waiter> waiters_;
  Trouble trouble_;

  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace convoke::tcp_store
