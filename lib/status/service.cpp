#include "status/service.hpp"

#include <charconv>

#include "base/hash.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"
#include "network/join_options.hpp"
#include "os/local_socket.hpp"

namespace convoke::status {
namespace {

constexpr std::string_view kPrefix = "convoke-status-";
constexpr size_t kMostClients = 16;
constexpr size_t kLargestRequest = 64;
constexpr Duration kClientTimeout = std::chrono::seconds(5);

}  // namespace

uint64_t SocketName::hash_of(uint64_t job, std::string_view job_name) { return mix(job, job_name); }

std::optional<SocketName> SocketName::parse(std::string_view name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  std::vector<uint64_t> numbers;
  for (const std::string_view piece : parse::split(name.substr(kPrefix.size()), '-')) {
    std::from_chars(piece.begin(), piece.end(), numbers.emplace_back(), 16);
  }
  if (numbers.size() != 5 || numbers[2] >= numbers[3] || numbers[3] > kLargestJob)
    return std::nullopt;
  const SocketName parsed{numbers[0], numbers[1], static_cast<int>(numbers[2]),
                          static_cast<int>(numbers[3]), numbers[4]};
  return parsed.to_string() == name ? std::optional(parsed) : std::nullopt;
}

std::string SocketName::to_string() const {
  return text("{}{:x}-{:x}-{:x}-{:x}-{:x}", kPrefix, job, name_hash, rank, size, salt);
}

Service::Service(network::EventLoop& loop, const SocketName& name, Surveyor survey)
    : loop_(loop),
      survey_(std::move(survey)),
      listener_(os::listen_locally(name.to_string())),
      acceptor_(loop, {&listener_, 1}, name.credentials(), kMostClients, *this) {}

Async<> Service::serve(network::Stream& stream, network::Acceptor::Source /*source*/) {
  struct Answer {
    network::Event came;
    std::string bytes;
  };
  const Time until = from_now(kClientTimeout);
  const std::string request = co_await stream.read_frame(kLargestRequest, until);
  const auto answer = std::make_shared<Answer>(Answer{network::Event(loop_)});
  survey_(std::clamp<Duration>(deserialize<Duration>(request), {}, kLongestSurvey),
          [answer](const Report& report) {
            answer->bytes = serialize(report);
            answer->came.notify();
          });
  const bool has_come = co_await answer->came.wait_until(until);
  if (has_come) co_await stream.write(network::make_frame(answer->bytes), until);
}

}  // namespace convoke::status
