#include "rendezvous/meeting.hpp"

#include <openssl/hmac.h>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/random.hpp"
#include "rendezvous/roles.hpp"
#include "rendezvous/secret.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke {
namespace {

using namespace rendezvous;

constexpr Duration kLongestSilence = std::chrono::seconds(10);

std::string job_tag_of(std::string_view job, std::string_view secret) {
  std::string job_tag = text("{:016x}", mix(0, job));
  if (secret.empty()) return job_tag;
  std::array<char, EVP_MAX_MD_SIZE> tag = {};
  // As lib/network/tls.cpp does, since this may come first.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(job_tag.data()), job_tag.size(),
       reinterpret_cast<unsigned char*>(tag.data()), nullptr);
  return text("{}.{}", job_tag, to_hex({tag.data(), 8}));
}

// Runs one rank's part on the calling thread.
class Session {
 public:
  Session(const JoinOptions& options, Time deadline)
      : options_(options), clock_(Clock::now, deadline, options.coordinates() ? 1 : options.size) {}

  Meeting meet(const Member& member, const std::vector<network::InterfaceAddress>& interfaces,
               const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { loop_.post([] {}); });
    const std::unique_ptr<Store> store = make_store(options_, loop_, clock_);
    // A store that a rank serves checks the secret itself.
    const std::string secret = store->is_transient() ? "" : chosen_secret(options_).bytes;
    awaited_ = options_.store->is_served_by_a_rank()
                   ? name_coordinator(options_) + ", which serves that store"
                   : "the store to answer";
    run(store->open(), stop);

    // Listening starts once the store is up, so that no rank takes the store's port.
    Meeting meeting = {.listeners = network::Listeners::open(options_, interfaces)};
    const network::PeerAddresses own = network::own_addresses(member, meeting.listeners, options_,
                                                              interfaces, store->local_address());
    network::AddressBook book(interfaces);
    book.add(options_.rank, {own});
    const auto links = make_tree_links(
        loop_, {mix(0, options_.job), options_.rank, options_.size, secret, true, true},
        std::move(book), meeting.listeners, options_.peer_timeout);

    const std::string job_tag = job_tag_of(options_.job, secret);
    const MeetingContext self = {options_,           clock_,  *store,  *links,
                                 checked_entry(own), job_tag, awaited_};
    const auto role = options_.coordinates() ? make_coordinator(self) : make_participant(self);
    const JobPtr job = run_role(*role, stop);
    log(CONVOKE_LOG_DEBUG, "met {} ranks in {} after {} store requests", options_.size,
        describe(clock_.elapsed()), store->requests());

    meeting.job = job->id;
    meeting.key = job->key;
    network::PeerDecoder decoder;
    for (int rank = 0; rank < options_.size; ++rank) {
      meeting.peers.push_back(decoder.decode(job->addresses[rank], rank));
    }
    return meeting;
  }

 private:
  static network::AddressEntry checked_entry(const network::PeerAddresses& own) {
    network::AddressEntry entry = network::encode_peer(own);
    if (const size_t bytes = entry.host.size() + entry.rank.size();
        bytes > network::kLargestEntry) {
      fail(CONVOKE_ERROR_UNSUPPORTED,
           "this rank's addresses take {} bytes, but the limit is {}: set CONVOKE_INTERFACES",
           bytes, network::kLargestEntry);
    }
    return entry;
  }

  JobPtr run_role(Role& role, const std::stop_token& stop) {
    JobPtr job;
    const auto keep_job = [&]() -> Async<> { job = co_await role.run(); };
    try {
      run(keep_job(), stop);
    } catch (const Error& error) {
      clock_.expire();
      warning_due_ = kNever;
      try {
        run(role.leave(error), {});
      } catch (const Error& later) {
        log(CONVOKE_LOG_DEBUG, "left the store untidy: {}", later.message);
      }
      throw;
    }
    return job;
  }

  void run(Async<> step, const std::stop_token& stop) {
    loop_.run_to_end(std::move(step), [&] {
      if (stop.stop_requested()) fail(CONVOKE_ERROR_ABORTED, "this rank aborted while ranks met");
      if (Clock::now() >= warning_due_) warn_of_slow_meeting();
      return warning_due_;
    });
  }

  void warn_of_slow_meeting() {
    warning_due_ = kNever;
    const std::string& source = options_.launch.size_source;
    const auto left = std::chrono::round<std::chrono::seconds>(clock_.deadline() - Clock::now());
    log(CONVOKE_LOG_WARNING,
        "rank {} of {} has waited {} at {} for {}. The size comes from {}. {}{}", options_.rank,
        options_.size, describe(kLongestSilence), options_.store->describe(), awaited_,
        source.empty() ? "the program" : source,
        clock_.deadline() == kNever ? "It waits without a limit"
                                    : "It gives up in " + describe(left),
        options_.launch.launcher.empty() ? ""
                                         : "; to run alone, set CONVOKE_RANK=0 CONVOKE_SIZE=1");
  }

  const JoinOptions& options_;
  network::EventLoop loop_;
  MeetingClock clock_;
  Time warning_due_ = from_now(kLongestSilence);
  std::string awaited_;
};

}  // namespace

Meeting meet(const JoinOptions& options, const Member& self,
             const std::vector<network::InterfaceAddress>& interfaces, Time deadline,
             const std::stop_token& stop) {
  if (!options.store)
    refuse("{} ranks need a store to meet through: set CONVOKE_STORE", options.size);
  if (options.size > kLargestJob) refuse("at most {} ranks can meet", kLargestJob);
  return Session(options, deadline).meet(self, interfaces, stop);
}

}  // namespace convoke
