#include "fixtures.hpp"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstring>
#include <deque>
#include <mutex>

#include "base/log.hpp"
#include "network/sockets.hpp"

namespace convoke::test {
namespace {

network::SocketAddress loopback(uint16_t port) {
  return network::SocketAddress(
      {network::IpAddress::parse("127.0.0.1").value_or(network::IpAddress()), port});
}

os::Descriptor blocking_socket() {
  os::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience = {.tv_sec = kPatience / 1s};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return socket;
}

void eventually(const std::string& what, const std::function<bool()>& holds) {
  for (const Time end = Clock::now() + kPatience; !holds(); std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > end) FAIL("gave up waiting for " << what);
  }
}

}  // namespace

Child::Child(const std::function<int()>& body) : pid_(::fork()) {
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(body());
  }
  REQUIRE(pid_ > 0);
}

Child::~Child() {
  if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) wait();
}

int Child::wait() {
  int status = -1;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

Folder::Folder() : path("/tmp/convoke-test-XXXXXX") { REQUIRE(::mkdtemp(path.data()) != nullptr); }

Folder::~Folder() {
  const auto remove = [](const char* name, const struct stat*, int, FTW*) {
    return ::remove(name);
  };
  ::nftw(path.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  DIR* folder = ::opendir(path.c_str());
  while (const dirent* entry = ::readdir(folder)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  ::closedir(folder);
  return names;
}

// Below the ephemeral range, where a test that runs beside this one could be given it.
uint16_t free_port() {
  static auto next = static_cast<uint16_t>(10000 + ::getpid() % 8 * 1000);
  while (::bind(blocking_socket().get(), loopback(next).get(), loopback(next).size()) != 0) ++next;
  return next++;
}

os::Descriptor listen_on_loopback(uint16_t port) {
  os::Descriptor socket = blocking_socket();
  REQUIRE(::bind(socket.get(), loopback(port).get(), loopback(port).size()) == 0);
  REQUIRE(::listen(socket.get(), 16) == 0);
  return socket;
}

os::Descriptor connect_to_loopback(uint16_t port) {
  os::Descriptor socket;
  eventually("a listener", [&] {
    socket = blocking_socket();
    return ::connect(socket.get(), loopback(port).get(), loopback(port).size()) == 0 &&
           network::own_end(socket.get()).port != port;
  });
  return socket;
}

void send_all(const os::Descriptor& socket, std::string_view bytes) {
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

std::string receive(const os::Descriptor& socket, size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = ::recv(socket.get(), &bytes[filled], count - filled, 0);
    if (got < 0 && errno == EAGAIN) FAIL("the peer neither answers nor hangs up");
    if (got <= 0) return bytes.substr(0, filled);
    filled += got;
  }
  return bytes;
}

RedisServer::RedisServer(uint16_t port, const std::string& password)
    : port_(port), child_([&, number = std::to_string(port)] {
        return ::execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port",
                        number.c_str(), "--save", "", "--dir", folder_.path.c_str(), "--logfile",
                        "log", "--requirepass", password.c_str(), nullptr);
      }) {
  INFO("this test needs redis-server");
  connect_to_loopback(port);
}

std::string RedisServer::ask(const std::string& command) const {
  FILE* pipe = ::popen(text("redis-cli -h 127.0.0.1 -p {} {}", port_, command).c_str(), "re");
  std::string answer;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) answer += static_cast<char>(byte);
  REQUIRE(::pclose(pipe) == 0);
  return answer;
}

struct Venue::Memory {
  static convoke_status set(void* context, const char* key, const void* value, size_t size) {
    auto& self = *static_cast<Memory*>(context);
    const std::lock_guard lock(self.mutex);
    self.values[key].assign(static_cast<const char*>(value), size);
    self.history += self.values[key];
    self.changed.notify_all();
    return CONVOKE_OK;
  }

  static convoke_status get(void* context, const char* key, int64_t wait_ms, void* value,
                            size_t capacity, size_t* size) {
    auto& self = *static_cast<Memory*>(context);
    std::unique_lock lock(self.mutex);
    if (!self.changed.wait_for(lock, (self.waits ? wait_ms : 0) * 1ms,
                               [&] { return self.values.contains(key); })) {
      return CONVOKE_PENDING;
    }
    *size = self.values[key].size();
    if (*size <= capacity) std::memcpy(value, self.values[key].data(), *size);
    return CONVOKE_OK;
  }

  static convoke_status remove(void* context, const char* key) {
    auto& self = *static_cast<Memory*>(context);
    const std::lock_guard lock(self.mutex);
    self.values.erase(key);
    return CONVOKE_OK;
  }

  bool waits = false;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::string> values;
  std::string history;
};

TicketIssuer::TicketIssuer() {
  std::array<int, 2> ends = {};
  REQUIRE(::pipe(ends.data()) == 0);
  const os::Descriptor reader(ends[0]);
  child_.emplace([&] {
    const convoke_ticket ticket = issue_ticket({.local = true});
    return ::write(ends[1], &ticket, sizeof ticket) > 0 ? ::pause() : 1;
  });
  ::close(ends[1]);
  REQUIRE(::read(reader.get(), &ticket_, sizeof ticket_) == sizeof ticket_);
}

Venue::Venue(const std::string& kind) {
  if (kind == "tcp") {
    address_ = parse_store_url(text("tcp://127.0.0.1:{}", port_));
  } else if (kind == "local") {
    address_ = parse_store_url(text("local://test-{}-{}", ::getpid(), port_));
  } else if (kind == "file") {
    address_ = parse_store_url("file://" + folder_.emplace().path);
  } else if (kind == "ticket") {
    address_ = store_of(issuer_.emplace().ticket());
  } else if (kind == "redis") {
    redis_.emplace(port_);
    address_ = parse_store_url(text("redis://127.0.0.1:{}", port_));
  } else {
    memory_ = std::make_shared<Memory>();
    memory_->waits = kind == "custom";
    address_ = custom_store({.context = memory_.get(),
                             .set = Memory::set,
                             .get = Memory::get,
                             .remove = kind == "custom" ? Memory::remove : nullptr});
  }
}

JoinOptions Venue::options(int rank, int size) const {
  return {.rank = rank, .size = size, .store = address_, .local = true, .timeout = kPatience};
}

std::vector<JoinOptions> Venue::everyone(int size) const {
  std::vector<JoinOptions> ranks(size);
  for (int rank = 0; rank < size; ++rank) ranks[rank] = options(rank, size);
  return ranks;
}

size_t Venue::key_count() const {
  if (folder_) return folder_->names().size();
  if (redis_) return std::stoul(redis_->ask("dbsize"));
  const std::lock_guard lock(memory_->mutex);
  return std::ranges::count_if(memory_->values,
                               [](const auto& entry) { return entry.second.size() > 1; });
}

std::string Venue::everything_written() const { return memory_->history; }

void Venue::wait_for_keys(size_t count) const {
  const auto is_draft = [](const std::string& name) { return name.starts_with("convoke.draft"); };
  eventually("keys", [&] {
    if (!folder_) return key_count() >= count;
    std::vector<std::string> names = folder_->names();
    std::erase_if(names, is_draft);
    return names.size() >= count;
  });
}

BlockingStore::BlockingStore(JoinOptions options) : options_(std::move(options)) {
  run(store_->open());
}

std::optional<std::string> BlockingStore::get(const std::string& key, Duration patience) {
  std::optional<std::string> value;
  const Time until = from_now(patience);
  const auto look = [&]() -> Async<> { value = co_await store_->get(key, until); };
  for (run(look()); !value && Clock::now() < until; run(look())) std::this_thread::sleep_for(1ms);
  return value;
}

void BlockingStore::run(Async<> step) {
  loop_.run_to_end(std::move(step), [] { return kNever; });
}

std::string facts_of(int rank, int round) {
  return text("{} in round {}", rank, round) + std::string(200 + rank * 577 % 1800, '\0');
}

Outcome try_to_meet(const JoinOptions& options, int round, const std::stop_token& stop) {
  Outcome outcome;
  try {
    const Member self = {.facts = {"host", facts_of(options.rank, round)}};
    Meeting meeting =
        meet(options, self, network::list_interfaces(), from_now(options.timeout), stop);
    meeting.listeners = {};
    outcome.meeting = std::make_shared<Meeting>(std::move(meeting));
  } catch (const Error& error) {
    outcome.error = error;
  }
  return outcome;
}

Rank::Rank(const JoinOptions& options)
    : thread_([this, options](const std::stop_token& stop) {
        outcome_ = try_to_meet(options, 0, stop);
      }) {}

const Outcome& Rank::outcome() {
  if (thread_.joinable()) thread_.join();
  return outcome_;
}

std::vector<Outcome> meet_on_threads(const std::vector<JoinOptions>& ranks) {
  std::deque<Rank> threads;
  for (const JoinOptions& options : ranks) threads.emplace_back(options);
  std::vector<Outcome> outcomes;
  outcomes.reserve(ranks.size());
  for (Rank& thread : threads) outcomes.push_back(thread.outcome());
  return outcomes;
}

void require_one_meeting(const std::vector<Outcome>& outcomes, int round) {
  for (const Outcome& outcome : outcomes) {
    INFO(outcome.error.message);
    REQUIRE(outcome.meeting);
    REQUIRE(outcome.meeting->job == outcomes[0].meeting->job);
    REQUIRE(outcome.meeting->key == outcomes[0].meeting->key);
    std::vector<std::string> facts;
    std::vector<std::string> expected;
    for (const auto& peer : outcome.meeting->peers) facts.push_back(peer.member.facts.of_rank);
    while (expected.size() < outcomes.size()) expected.push_back(facts_of(expected.size(), round));
    REQUIRE((facts == expected));
  }
}

void require_error(const Outcome& outcome, convoke_status status, const std::string& part) {
  REQUIRE_THAT(outcome.error.message, contains(part));
  REQUIRE(outcome.error.status == status);
}

CapturedLog::CapturedLog() {
  const auto keep = [](void* self, convoke_log_level, const char* line) {
    static_cast<CapturedLog*>(self)->lines.emplace_back(line);
  };
  set_log_callback(keep, this, CONVOKE_LOG_DEBUG);
}

CapturedLog::~CapturedLog() { set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING); }

}  // namespace convoke::test
