// The control thread's side of one LaneSocket. It notices when the connection stalls or is reset,
// and moves the stream to a new one. It tries the same route first. If that fails it takes a
// detour, and fails back once the primary route works again. Either end may dial.
#pragma once

#include "network/dial.hpp"
#include "network/failover/lane_socket.hpp"
#include "network/failover/outages.hpp"
#include "network/failover/stall_detector.hpp"
#include "network/path_meters.hpp"

namespace convoke::network {

class SocketKeeper {
 public:
  struct Context {
    DialContext dialling;
    Outages& outages;
    PathMeters& meters;
    Duration peer_timeout;
    ControlNetwork::Observer* observer = nullptr;
    std::function<void(MemberId, ConnectionId)> on_finished;  // it must destroy the keeper
  };

  // A socket within one host has no `primary` route and never moves. Its keeper only delivers its
  // last bytes.
  SocketKeeper(Context& context, Target lane, ConnectionId id, std::string acceptance,
               std::optional<RailRoute> primary, std::shared_ptr<LaneSocket> socket);
  SocketKeeper(const SocketKeeper&) = delete;
  ~SocketKeeper();

  const Target& lane() const { return lane_; }

  // Makes it check the socket now.
  void wake() { changed_.notify(); }
  void wake_if_receiving();  // polled, since no event tells of incoming bytes
  void on_path_lost();
  void on_routes_changed();
  void on_request(const SocketRequest& request);

  // While the peer is absent, or once the group has failed, the socket is not reconnected.
  void set_peer_present(bool is_present);
  void abandon();

  // The peer has claimed a new connection for this socket. `consider` gives the reply, and if that
  // accepts, `take` must follow once it has been sent.
  ClaimReply consider(const Stream& stream);
  void take(Stream stream);

  // The process is about to end. It waits for as long as `is_delivering` is true.
  void begin_delivery();
  bool is_delivering() const { return is_leaving_; }

 private:
  enum class Trouble : uint8_t { none, reset, stall, lost_path, unfinished_move };
  enum class Outcome : uint8_t { settled, answers, unreachable, failed };

  // Monitoring: socket_keeper.cpp.
  Async<> run(std::optional<Stream> claimed);
  Async<> take_turn();
  Time check();
  void measure(const os::TcpFlow& before, Time now);
  Time check_while_open(LaneSocket::Shared& socket, Time now);
  void follow_delivery(const os::TcpFlow& flow, Time now);
  void ask_peer(bool is_closing, Time now);
  bool is_wanted() const { return primary_ && is_peer_present_ && !is_abandoned_; }
  bool should_fail_back() const;
  bool has_timed_out();
  void give_up(const std::string& reason);

  // Moving: socket_keeper_moves.cpp.
  Async<> reconnect();
  bool still_needs_connection();
  bool has_recovered(const LaneSocket::Shared& socket, const os::TcpFlow& flow) const;
  Async<> fail_back();
  Async<Outcome> dial(std::optional<RailRoute> only_route, bool is_test = false);
  bool suspend_if_needed();
  Async<bool> resume_on(Stream stream, bool dialled_here);
  void note_arrival(const RailRoute& route);
  bool is_same_path(const RailRoute& a, const RailRoute& b) const;
  Duration attempt_time() const;

  Context& context_;
  const Target lane_;
  const ConnectionId id_;
  const std::string acceptance_;  // as in Established
  const std::optional<RailRoute> primary_;
  const std::shared_ptr<LaneSocket> socket_;
  RailRoute route_;  // the present connection's
  bool is_detoured_ = false;
  bool is_peer_present_ = true;
  bool is_abandoned_ = false;

  os::TcpFlow status_;  // at the last check
  bool is_receiving_ = false;
  Time next_check_ = kNever;
  StallDetector stall_;
  Trouble trouble_ = Trouble::none;
  Time last_use_ = Clock::now();
  uint64_t last_sent_ = 0;
  Time last_progress_;
  Time probe_until_;
  bool is_probing_ = false;
  Duration timeout_ = context_.peer_timeout;
  Duration waited_{};   // without progress, for a connection or for delivery
  Time counted_until_;  // the time up to which `waited_` has been counted

  bool is_leaving_ = false;
  bool reads_ahead_ = false;              // the peer is closing
  std::optional<SocketRequest> request_;  // to be sent once the socket is unlocked
  Time next_request_;
  uint32_t requests_ = 0;

  std::weak_ptr<const Dial> dial_;  // the one under way
  std::string attempts_;            // what the last failed dial tried
  int slow_attempts_ = 0;
  Time last_move_;
  Time next_fail_back_;

  Event changed_;
  Task task_;
};

}  // namespace convoke::network
