// The real TreeLinks: control links that last only for the meeting.
#pragma once

#include <deque>

#include "network/connection_manager.hpp"
#include "rendezvous/tree.hpp"

namespace convoke::rendezvous {

class TreeConnections final : public TreeLinks, private ControlNetwork::Observer {
 public:
  // `book` holds this rank's own addresses.
  TreeConnections(network::EventLoop& loop, const network::Identity& identity,
                  network::AddressBook book, const network::Listeners& listeners,
                  Duration peer_timeout);

  void dial(int rank, const network::AddressEntry& entry) override;
  void send(int rank, const Message& message) override;
  std::optional<std::pair<int, Message>> receive() override;
  Async<> wait(Time until) override;
  std::optional<Error> find_unreached(const std::vector<int>& ranks) const override;
  void stop_accepting() override { manager_.stop_accepting(); }

  // Blocks for a moment, until closing loses nothing that was sent.
  void flush();

 private:
  void on_connected(MemberId member, Purpose purpose, Connection connection) override;
  void on_dial_failed(MemberId member, Purpose purpose, DialFailure failure) override;
  void on_frame(MemberId member, std::string_view frame) override;
  void on_link_closed(MemberId member) override;
  void on_out_of_descriptors(std::string message) override;
  bool has_room_for(GroupId /*group*/) const override { return false; }

  void deliver(int sender, Message message);
  Async<> dial_again(int rank);

  network::EventLoop& loop_;
  network::ConnectionManager manager_;
  network::PeerDecoder decoder_;
  Time first_dial_ = kNever;
  std::map<int, network::Task> redials_;  // has every rank that was dialled
  std::map<int, std::vector<std::string>> unsent_;
  std::deque<std::pair<int, Message>> received_;
  network::Event has_received_;
};

}  // namespace convoke::rendezvous
