// Real connection managers on loopback, driven by the test's thread, with a recorder for the
// protocol.
#pragma once

#include <deque>
#include <functional>
#include <stdexcept>

#include "base/random.hpp"
#include "membership/membership.hpp"
#include "network/connection_manager.hpp"

namespace convoke::network {

inline const Purpose kControl = {};
inline const Purpose kLane = {.control = false, .group = 7, .lane = LaneId::messages};

// Long enough for a heavily loaded machine.
inline constexpr Duration kPatience = std::chrono::seconds(60);

struct Recorder final : ControlNetwork::Observer {
  struct Connected {
    MemberId member;
    Purpose purpose;
    Connection connection;
  };

  void on_connected(MemberId member, Purpose purpose, Connection connection) override {
    connected.push_back({member, purpose, std::move(connection)});
  }
  void on_dial_failed(MemberId, Purpose, DialFailure failure) override {
    failures.push_back(std::move(failure));
  }
  void on_frame(MemberId, std::string_view frame) override {
    if (frame == "bad") throw std::runtime_error("the test's own");
    frames.emplace_back(frame);
  }
  void on_link_closed(MemberId member) override { closed.push_back(member); }

  bool has_room_for(GroupId) const override { return has_room; }
  void on_out_of_descriptors(std::string message) override { shortage = std::move(message); }

  std::string shortage;
  bool has_room = true;
  std::vector<Connected> connected;
  std::vector<DialFailure> failures;
  std::vector<std::string> frames;
  std::vector<MemberId> closed;
};

// Apart, the peers name no Unix socket that exists, as between two hosts.
enum class Placement { together, apart };

struct Rig {
  struct Rank {
    Identity identity;
    Listeners listeners;
    Recorder seen;
    std::optional<ConnectionManager> network;

    void end() {
      network.reset();
      listeners = {};
    }
  };

  // Opens the listeners. Addresses and identities can be changed until start.
  Rig(int size, Placement placement);

  Rank& operator[](int rank) { return ranks[rank]; }
  void start(Duration peer_timeout = kPatience);
  void start(Rank& rank, Duration peer_timeout);

  // Throws if it does not come true.
  void run_until(const std::function<bool()>& condition);
  void run_for(Duration span);

  // Runs a coroutine to its end.
  template <class T>
  T await(Async<T> body) {
    std::optional<T> result;
    const auto keep = [&]() -> Async<> { result = co_await std::move(body); };
    const Task task = loop.spawn(keep());
    run_until([&] { return result.has_value(); });
    return std::move(*result);
  }

  // Runs until that many bytes have come.
  std::string receive(const Connection& lane, size_t size);

  // Each dials and runs to the end. They throw on the other outcome.
  void connect(MemberId from, MemberId to, Purpose purpose);
  DialFailure fail_to_connect(MemberId from, MemberId to, Purpose purpose = kControl);

  EventLoop loop;
  std::vector<PeerAddresses> peers;
  std::vector<std::shared_ptr<HostAddresses>> hosts;  // those of `peers`
  std::deque<Rank> ranks;
};

// A loopback port that the test holds. It refuses connections, or accepts them and says nothing.
struct HeldPort {
  enum class Manner { refuses, silent };

  explicit HeldPort(Manner manner, uint16_t wanted = 0);

  AdvertisedAddress address() const { return {"127.0.0.1", port}; }

  os::Descriptor socket;
  uint16_t port = 0;
};

// A blocking socket.
os::Descriptor connect_to_loopback(uint16_t port);
void send_bytes(int socket, std::string_view bytes);

inline int descriptor_of(const Connection& lane) {
  return lane.socket ? lane.socket->fd() : lane.local_socket.get();
}
void send_bytes(const Connection& lane, std::string_view bytes);

// What is waiting, without blocking or consuming it.
std::string peek(int socket);

// Drops what is waiting.
bool has_closed(const os::Descriptor& socket);

IpAddress ip(const std::string& literal);

// Of a folder such as /proc/self/fd.
int count_entries(const char* folder);

}  // namespace convoke::network
