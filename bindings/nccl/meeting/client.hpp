// One rank's connection to the store that its unique id names.
#pragma once

#include <convoke.h>

#include <memory>
#include <string>

#include "meeting/socket.hpp"
#include "meeting/ticket.hpp"

namespace convoke::nccl {

class Client {
 public:
  // Tries all of the ticket's addresses at once. The server was up before the ticket existed.
  explicit Client(const Ticket& ticket);

  std::string ask(std::string_view verb, const char* key, std::string_view value = {}) const;
  void hang_up() { socket_ = Socket(); }

 private:
  Socket socket_;
  std::string prefix_;
};

convoke_store* make_store(const std::shared_ptr<Client>& client);

// A communicator keeps its store for life, but needs the connection only while it is created.
void hang_up_after(convoke_request* creation, const std::shared_ptr<Client>& client);

}  // namespace convoke::nccl
