// Real switchboards on loopback, driven by the test's thread, with a recorder for a Membership.
#pragma once

#include <deque>
#include <functional>
#include <stdexcept>

#include "network/switchboard.hpp"

namespace convoke::network {

inline const Purpose kControl = {};
inline const Purpose kLane = {.control = false, .group = 7, .lane = LaneId::messages};

// Long enough for a heavily loaded machine.
inline constexpr Duration kPatience = std::chrono::seconds(60);

struct Recorder final : Membership {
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
  Time next_timer() const override { return kNever; }
  void on_timer() override {}
  std::vector<MemberId> missing_neighbours() const override { return {}; }
  void open_group(GroupId, membership::Roster, std::shared_ptr<GroupObserver>) override {}
  void close_group(GroupId) override {}
  void connect(GroupId, LaneId, int) override {}
  void report(GroupId, FailureReport) override {}
  void announce(GroupId, Failure) override {}
  void shrink(GroupId, std::vector<int>, Time, ShrinkCallback) override {}
  void abandon_shrink(GroupId) override {}
  void agree(GroupId, bool, Time, AgreementCallback) override {}
  void abandon_agreement(GroupId) override {}
  void leave() override {}

  bool has_room = true;
  std::vector<Connected> connected;
  std::vector<DialFailure> failures;
  std::vector<std::string> frames;
  std::vector<MemberId> closed;
};

// Apart, the cards name no Unix socket that exists, as between two hosts.
enum class Placement { together, apart };

struct Rig {
  struct Rank {
    Identity identity;
    Listeners listeners;
    Recorder seen;
    std::optional<Switchboard> network;
  };

  // Opens the listeners. Cards and identities can be changed until start.
  Rig(int size, Placement placement, const std::string& secret = "");

  Rank& operator[](int rank) { return ranks[rank]; }
  void start(Duration peer_timeout = kPatience);

  // Throws if it does not come true.
  void run_until(const std::function<bool()>& condition);
  void run_for(Duration span);

  // Each dials and runs to the end. They throw on the other outcome.
  void connect(MemberId from, MemberId to, Purpose purpose);
  DialFailure fail_to_connect(MemberId from, MemberId to, Purpose purpose = kControl);

  EventLoop loop;
  std::vector<Card> cards;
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
void send_bytes(const os::Descriptor& socket, std::string_view bytes);

// What is waiting, without blocking or consuming it.
std::string peek(const os::Descriptor& socket);

// Drops what is waiting.
bool has_closed(const os::Descriptor& socket);

IpAddress ip(const std::string& literal);

// Of a folder such as /proc/self/fd.
int count_entries(const char* folder);

}  // namespace convoke::network
