// Follows one route, as far as the challenge, to see whether it leads to a member.
#pragma once

#include <optional>
#include <string>

#include "network/address_book.hpp"
#include "network/conversation.hpp"

namespace convoke::network {

// What the attempts of one dial share.
struct DialContext {
  EventLoop& loop;
  const Identity& identity;
  AddressBook& book;
  bool may_use_management = true;
  std::optional<Endpoint> only_endpoint;  // a further flow goes where the first one went
};

struct Target {
  auto operator<=>(const Target&) const = default;

  MemberId member = 0;
  Purpose purpose;
};

// A socket on which the member has answered, and waits for a claim.
struct Path {
  bool local = false;
  Conversation conversation;
  DiallerHandshake handshake;
};

class Attempt {
 public:
  enum class State {
    pending,
    reached,
    vacant,        // the member is not there: the port is closed, or another process has it
    blocked,       // nothing is known about what is there
    other_secret,  // the member is there, but they cannot trust each other
  };

  // `on_end` runs once, from the loop, and may destroy the attempt.
  Attempt(DialContext context, Target target, Route route, Task on_end);

  const Route& route() const { return route_; }
  State state() const { return state_; }
  bool is_answered_by_a_host() const { return greeted_ && state_ == State::pending; }
  const std::string& remark() const { return remark_; }

  Path take_path() { return std::move(*path_); }                       // once reached
  const std::vector<Endpoint>& resolved() const { return resolved_; }  // of a name

 private:
  void start();
  void look_up(const AdvertisedAddress& name);
  void connect(const LocalRoute& local);
  void connect(const Endpoint& endpoint);
  bool tie_to_rail(int socket) const;
  void await_connect(int family);
  void on_connect_finished(int family);
  void greet();
  void on_challenge(std::string_view bytes);
  void try_again(std::string remark);
  void end(State state, std::string remark);

  DialContext context_;
  Target target_;
  Route route_;
  Task on_end_;

  State state_ = State::pending;
  std::string remark_ = "no answer";
  std::unique_ptr<Path> path_;
  std::optional<BackgroundCall> lookup_;
  std::vector<Endpoint> resolved_;
  Timer timer_;
  Backoff backoff_;
  int tries_ = 0;
  bool greeted_ = false;
};

}  // namespace convoke::network
