#include "rendezvous/stores/meeting.hpp"

#include <algorithm>

#include "rendezvous/auth.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/roles.hpp"

namespace convoke {
namespace {

constexpr Duration kLongestSilence = std::chrono::seconds(10);

void warn_of_slow_meeting(const JoinOptions& options, const Waiter& waiter,
                          const std::string& missing) {
  const std::string& source = options.launch.size_source;
  const std::string limit =
      waiter.deadline() == kNever
          ? "It waits without a limit"
          : text("It gives up in {}", describe(std::chrono::round<std::chrono::seconds>(
                                          waiter.deadline() - Clock::now())));
  log(CONVOKE_LOG_WARNING, "rank {} of {} has waited {} at {} for {}. The size comes from {}. {}{}",
      options.rank, options.size, describe(kLongestSilence), options.store->describe(), missing,
      source.empty() ? "the program" : source, limit,
      options.launch.launcher.empty() ? "" : "; to run alone, set CONVOKE_RANK=0 CONVOKE_SIZE=1");
}

}  // namespace

Meeting meet(const JoinOptions& options, const CardMaker& make_card, Time deadline,
             const std::stop_token& stop) {
  if (!options.store)
    refuse("{} ranks need a store to meet through: set CONVOKE_STORE", options.size);
  if (options.size > kLargestJob) refuse("at most {} ranks can meet", kLargestJob);

  Waiter waiter(deadline, stop, options.chairs() ? 1 : options.size);
  waiter.check_stop();
  std::string missing = options.store->kind == StoreAddress::Kind::redis
                            ? "the store to answer"
                            : text("{}, which serves that store", name_chair(options));
  waiter.set_alarm(from_now(kLongestSilence),
                   [&] { warn_of_slow_meeting(options, waiter, missing); });
  const std::unique_ptr<Store> store = open_store(options, waiter);
  const std::string card = make_card(store->local_address());
  if (card.size() > kLargestCard) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "this rank's addresses take {} bytes, but the limit is {}: set CONVOKE_INTERFACES",
         card.size(), kLargestCard);
  }

  const meeting::Attendee self{options, *store, waiter, random_bytes(kNonceBytes) + card, missing};
  meeting::Minutes minutes = options.chairs() ? meeting::chair(self) : meeting::attend(self);
  log(CONVOKE_LOG_DEBUG, "met {} ranks in {} after {} store requests", options.size,
      describe(waiter.elapsed()), store->requests());

  Meeting result{.cards = std::move(minutes.signed_cards)};
  std::ranges::copy(minutes.job, result.job.begin());
  for (std::string& signed_card : result.cards) signed_card.erase(0, kNonceBytes);
  return result;
}

}  // namespace convoke
