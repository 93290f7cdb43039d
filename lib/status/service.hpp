// Each rank has an abstract Unix socket at which `convoke status` asks for its job's Report. The
// handshake lets in only this user. The client then sends one frame, which says how long to wait
// for the other ranks, and gets the report in one frame.
#pragma once

#include "network/acceptor.hpp"
#include "status/report.hpp"

namespace convoke::status {

// How long a survey waits for ranks that may be stopped.
inline constexpr Duration kLongestSurvey = std::chrono::milliseconds(1400);

// The socket's name says enough to find a job whose ranks are all stopped.
struct SocketName {
  static uint64_t hash_of(uint64_t job, std::string_view job_name);

  // Nothing, if it is some other socket's.
  static std::optional<SocketName> parse(std::string_view name);
  std::string to_string() const;

  network::Credentials credentials() const {
    return {.job = job, .listener = rank, .own_user_needs_key = false};
  }

  uint64_t job = 0;
  uint64_t name_hash = 0;
  int rank = 0;
  int size = 0;
  uint64_t salt = 0;  // random, so that no other user can take the name first
};

using ReportCallback = std::function<void(const Report&)>;

class Service final : private network::Acceptor::Service {
 public:
  using Surveyor = std::function<void(Duration max_wait, ReportCallback done)>;

  Service(network::EventLoop& loop, const SocketName& name, Surveyor survey);

 private:
  Async<> serve(network::Stream& stream, network::Acceptor::Source source) override;
  void on_out_of_descriptors(std::string /*message*/) override {}

  network::EventLoop& loop_;
  const Surveyor survey_;
  const os::Descriptor listener_;
  network::Acceptor acceptor_;
};

}  // namespace convoke::status
