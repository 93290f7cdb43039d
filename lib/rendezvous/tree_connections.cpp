// The TreeLinks that use real sockets: control links that last only for the meeting.
#include <deque>

#include "network/connection_manager.hpp"
#include "rendezvous/tree.hpp"

namespace convoke::rendezvous {
namespace {

constexpr Duration kPauseBetweenDials = std::chrono::milliseconds(250);
constexpr Duration kLongestFlush = std::chrono::milliseconds(250);

class TreeConnections final : public TreeLinks, private ControlNetwork::Observer {
 public:
  TreeConnections(network::EventLoop& loop, const network::Identity& identity,
                  network::AddressBook book, const network::Listeners& listeners,
                  Duration peer_timeout)
      : loop_(loop),
        manager_(loop, identity, std::move(book), listeners, peer_timeout, network::kLargestTable),
        has_received_(loop) {
    manager_.deliver_to(*this);
  }

  ~TreeConnections() override { manager_.flush(from_now(kLongestFlush)); }

  void dial(int rank, const network::AddressEntry& entry) override {
    first_dial_ = std::min(first_dial_, Clock::now());
    redials_[rank];
    manager_.book().add(rank, {decoder_.decode(entry, rank)});
    manager_.dial(rank, Purpose());
  }

  void send(int rank, const Message& message) override {
    if (manager_.is_linked(rank)) return manager_.send(rank, encode_message(message));
    unsent_[rank].push_back(encode_message(message));
  }

  std::optional<std::pair<int, Message>> receive() override {
    if (received_.empty()) return std::nullopt;
    std::pair<int, Message> first = std::move(received_.front());
    received_.pop_front();
    return first;
  }

  Async<> wait(Time until) override { co_await has_received_.wait_until(until); }

  std::optional<Error> find_unreached(const std::vector<int>& ranks) const override {
    std::vector<int> unreached;
    for (const int rank : ranks) {
      if (redials_.contains(rank) && !manager_.is_linked(rank)) unreached.push_back(rank);
    }
    if (unreached.empty()) return std::nullopt;
    return manager_.explain_missing_links(unreached, Clock::now() - first_dial_);
  }

  void stop_accepting() override { manager_.stop_accepting(); }

 private:
  bool has_room_for(GroupId /*group*/) const override { return false; }

  void on_connected(MemberId member, Purpose /*purpose*/, Connection /*connection*/) override {
    for (std::string& frame : std::exchange(unsent_[member], {})) {
      manager_.send(member, std::move(frame));
    }
  }

  void on_dial_failed(MemberId member, Purpose /*purpose*/, DialFailure /*failure*/) override {
    if (manager_.has_failed_for_good(member)) {
      deliver(member, manager_.explain_missing_links({member}, Clock::now() - first_dial_));
    } else {
      redials_[member] = loop_.spawn(dial_again(member));
    }
  }

  Async<> dial_again(int rank) {
    co_await loop_.sleep_until(from_now(kPauseBetweenDials));
    manager_.dial(rank, Purpose());
  }

  void on_frame(MemberId member, std::string_view frame) override {
    deliver(member, decode_message(frame));
  }

  void on_link_closed(MemberId member) override {
    deliver(member, Error(CONVOKE_ERROR_PEER_LOST, text("rank {} ended while ranks met", member),
                          {member}));
  }

  void on_out_of_descriptors(std::string message) override {
    deliver(-1, manager_.own_fault(message));
  }

  void deliver(int sender, Message message) {
    received_.emplace_back(sender, std::move(message));
    has_received_.notify();
  }

  network::EventLoop& loop_;
  network::ConnectionManager manager_;
  network::PeerDecoder decoder_;
  Time first_dial_ = kNever;
  std::map<int, network::Task> redials_;  // has every rank that was dialled
  std::map<int, std::vector<std::string>> unsent_;
  std::deque<std::pair<int, Message>> received_;
  network::Event has_received_;
};

}  // namespace

std::unique_ptr<TreeLinks> make_tree_links(network::EventLoop& loop,
                                           const network::Identity& identity,
                                           network::AddressBook book,
                                           const network::Listeners& listeners,
                                           Duration peer_timeout) {
  return std::make_unique<TreeConnections>(loop, identity, std::move(book), listeners,
                                           peer_timeout);
}

}  // namespace convoke::rendezvous
