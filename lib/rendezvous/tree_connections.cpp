#include "rendezvous/tree_connections.hpp"

namespace convoke::rendezvous {
namespace {

constexpr Duration kPauseBetweenDials = std::chrono::milliseconds(250);
constexpr Duration kLongestFlush = std::chrono::milliseconds(250);

}  // namespace

TreeConnections::TreeConnections(network::EventLoop& loop, const network::Identity& identity,
                                 network::AddressBook book, const network::Listeners& listeners,
                                 Duration peer_timeout)
    : loop_(loop),
      manager_(loop, identity, std::move(book), listeners, peer_timeout, network::kLargestTable),
      has_received_(loop) {
  manager_.deliver_to(*this);
}

void TreeConnections::dial(int rank, const network::AddressEntry& entry) {
  first_dial_ = std::min(first_dial_, Clock::now());
  redials_[rank];
  manager_.book().add(rank, {decoder_.decode(entry, rank)});
  manager_.dial(rank, Purpose());
}

void TreeConnections::send(int rank, const Message& message) {
  if (manager_.is_linked(rank)) return manager_.send(rank, encode_message(message));
  unsent_[rank].push_back(encode_message(message));
}

std::optional<std::pair<int, Message>> TreeConnections::receive() {
  if (received_.empty()) return std::nullopt;
  std::pair<int, Message> first = std::move(received_.front());
  received_.pop_front();
  return first;
}

Async<> TreeConnections::wait(Time until) {
  const size_t before = received_.size();
  do {
    co_await has_received_.wait_until(until);
  } while (received_.size() == before && Clock::now() < until);
}

std::optional<Error> TreeConnections::find_unreached(const std::vector<int>& ranks) const {
  std::vector<int> unreached;
  for (const int rank : ranks) {
    if (redials_.contains(rank) && !manager_.is_linked(rank)) unreached.push_back(rank);
  }
  if (unreached.empty()) return std::nullopt;
  return manager_.explain_missing_links(unreached, Clock::now() - first_dial_);
}

void TreeConnections::flush() { manager_.flush(from_now(kLongestFlush)); }

void TreeConnections::on_connected(MemberId member, Purpose /*purpose*/,
                                   Connection /*connection*/) {
  for (std::string& frame : std::exchange(unsent_[member], {})) {
    manager_.send(member, std::move(frame));
  }
}

void TreeConnections::on_dial_failed(MemberId member, Purpose /*purpose*/,
                                     DialFailure /*failure*/) {
  if (manager_.is_beyond_hope(member)) {
    deliver(member, manager_.explain_missing_links({member}, Clock::now() - first_dial_));
  } else {
    redials_[member] = loop_.spawn(dial_again(member));
  }
}

Async<> TreeConnections::dial_again(int rank) {
  co_await loop_.sleep_until(from_now(kPauseBetweenDials));
  manager_.dial(rank, Purpose());
}

void TreeConnections::on_frame(MemberId member, std::string_view frame) {
  deliver(member, decode_message(frame));
}

void TreeConnections::on_link_closed(MemberId member) {
  deliver(member,
          Error(CONVOKE_ERROR_PEER_LOST, text("rank {} ended while ranks met", member), {member}));
}

void TreeConnections::on_out_of_descriptors(std::string message) {
  deliver(-1, manager_.own_fault(message));
}

void TreeConnections::deliver(int sender, Message message) {
  received_.emplace_back(sender, std::move(message));
  has_received_.notify();
}

}  // namespace convoke::rendezvous
