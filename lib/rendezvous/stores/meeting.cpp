#include "rendezvous/stores/meeting.hpp"

#include <algorithm>

#include "rendezvous/auth.hpp"
#include "rendezvous/stores/roles.hpp"

namespace convoke {

Meeting meet(const JoinOptions& options, const CardMaker& make_card, Time deadline,
             const std::stop_token& stop) {
  if (!options.store)
    refuse("{} ranks need a store to meet through: set CONVOKE_STORE", options.size);
  if (options.size > kLargestJob) refuse("at most {} ranks can meet", kLargestJob);

  Waiter waiter(deadline, stop, options.rank == 0 ? 1 : options.size);
  waiter.check_stop();
  const std::unique_ptr<Store> store = open_store(options, waiter);
  const std::string card = make_card(store->local_address());
  if (card.size() > kLargestCard) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "this rank's addresses take {} bytes, but the limit is {}: set CONVOKE_INTERFACES",
         card.size(), kLargestCard);
  }

  const meeting::Attendee self{options, *store, waiter, random_bytes(kNonceBytes) + card};
  meeting::Minutes minutes = options.rank == 0 ? meeting::chair(self) : meeting::attend(self);
  log(CONVOKE_LOG_DEBUG, "met {} ranks in {} after {} store requests", options.size,
      describe(waiter.elapsed()), store->requests());

  Meeting result{.cards = std::move(minutes.signed_cards)};
  std::ranges::copy(minutes.job, result.job.begin());
  for (std::string& signed_card : result.cards) signed_card.erase(0, kNonceBytes);
  return result;
}

}  // namespace convoke
