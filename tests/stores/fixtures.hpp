// Real stores on loopback, and ranks that meet through them.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "os/descriptor.hpp"
#include "rendezvous/meeting.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"
#include "support/catch.hpp"

namespace convoke::test {

using namespace std::chrono_literals;

// Far longer than anything should take. No test waits this out.
inline constexpr Duration kPatience = 60s;

// A child process, killed when this ends.
class Child {
 public:
  explicit Child(const std::function<int()>& body);
  Child(const Child&) = delete;
  ~Child();

  int wait();

 private:
  pid_t pid_;
};

struct Folder {
  Folder();
  ~Folder();

  std::vector<std::string> names() const;

  std::string path;
};

uint16_t free_port();
os::Descriptor listen_on_loopback(uint16_t port);

// A blocking connection, made as soon as something listens.
os::Descriptor connect_to_loopback(uint16_t port);
void send_all(const os::Descriptor& socket, std::string_view bytes);

// Fewer bytes if the peer hangs up first.
std::string receive(const os::Descriptor& socket, size_t count);

class RedisServer {
 public:
  explicit RedisServer(uint16_t port, const std::string& password = "");

  // What redis-cli prints, for a server without a password.
  std::string ask(const std::string& command) const;

 private:
  uint16_t port_;
  Folder folder_;
  Child child_;
};

// A process that has issued a ticket. Its threads never end, and ThreadSanitizer lets only a
// process without threads fork ranks.
class TicketIssuer {
 public:
  TicketIssuer();

  const convoke_ticket& ticket() const { return ticket_; }

 private:
  std::optional<Child> child_;
  convoke_ticket ticket_ = {};
};

// A store of one kind: "tcp", "local", "file", "redis", "ticket", "custom" or "minimal". The last
// has no `remove` callback and never waits.
class Venue {
 public:
  explicit Venue(const std::string& kind);

  JoinOptions options(int rank, int size) const;
  std::vector<JoinOptions> everyone(int size) const;

  // The keys that a store which outlives its meetings holds now, but for those that were blanked.
  size_t key_count() const;
  void wait_for_keys(size_t count) const;

  // To a custom store.
  std::string everything_written() const;

  uint16_t port() const { return port_; }

 private:
  struct Memory;

  uint16_t port_ = free_port();
  std::optional<Folder> folder_;
  std::optional<RedisServer> redis_;
  std::optional<TicketIssuer> issuer_;
  std::shared_ptr<Memory> memory_;
  std::shared_ptr<const StoreAddress> address_;
};

#define EVERY_STORE GENERATE("tcp", "local", "file", "redis", "ticket", "custom", "minimal")

// One rank's view of a store, whose calls block.
class BlockingStore {
 public:
  explicit BlockingStore(JoinOptions options);

  void set(const std::string& key, const std::string& value) { run(store_->set(key, value)); }
  void remove(const std::string& key) { run(store_->remove(key)); }
  std::optional<std::string> get(const std::string& key, Duration patience = kPatience);

 private:
  void run(Async<> step);

  const JoinOptions options_;
  network::EventLoop loop_;
  const MeetingClock clock_{Clock::now, from_now(kPatience), 1};
  const std::unique_ptr<Store> store_ = make_store(options_, loop_, clock_);
};

std::string facts_of(int rank, int round = 0);

struct Outcome {
  std::shared_ptr<const Meeting> meeting;
  Error error{CONVOKE_OK, ""};
};

Outcome try_to_meet(const JoinOptions& options, int round = 0, const std::stop_token& stop = {});

// A rank on its own thread.
class Rank {
 public:
  explicit Rank(const JoinOptions& options);

  void abort() { thread_.request_stop(); }
  const Outcome& outcome();

 private:
  Outcome outcome_;
  std::jthread thread_;
};

std::vector<Outcome> meet_on_threads(const std::vector<JoinOptions>& ranks);

// The outcomes are in rank order.
void require_one_meeting(const std::vector<Outcome>& outcomes, int round = 0);
void require_error(const Outcome& outcome, convoke_status status, const std::string& part);

// Collects the process's log, down to debug lines.
class CapturedLog {
 public:
  CapturedLog();
  ~CapturedLog();

  std::vector<std::string> lines;
};

}  // namespace convoke::test
