#include "network/race.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::network {
namespace {

using State = Attempt::State;

constexpr Duration kStagger = std::chrono::milliseconds(25);

bool is_local(const Route& route) { return std::holds_alternative<LocalRoute>(route); }

}  // namespace

Race::Race(DialContext context, Target target, std::vector<Route> routes,
           std::function<void(Outcome)> on_end)
    : context_(context),
      target_(target),
      on_end_(std::move(on_end)),
      untried_(routes.begin(), routes.end()),
      stagger_(context.loop) {
  start_next();
}

void Race::start_next() {
  if (untried_.empty()) return;
  const Route route = std::move(untried_.front());
  untried_.pop_front();
  attempts_.push_back(std::make_unique<Attempt>(
      context_, target_, route, [this, index = attempts_.size()] { on_attempt_ended(index); }));
  // The Unix socket runs alone: it fails at once elsewhere, and here it must not lose to TCP.
  if (!is_local(route)) stagger_.in(kStagger, [this] { start_next(); });
}

void Race::on_attempt_ended(size_t index) {
  Attempt& attempt = *attempts_[index];
  AddressBook& book = context_.book;
  if (attempt.state() == State::reached) {
    if (!target_.purpose.is_further_path()) book.note_reached(target_.member, attempt.route());
    winner_ = &attempt;
    return end(Outcome::won);
  }
  if (book.has_left_this_host(target_.member) ||
      (attempt.state() == State::vacant && book.is_proven(target_.member, attempt.route()))) {
    return end(Outcome::member_gone);
  }

  untried_.insert(untried_.begin(), attempt.resolved().begin(), attempt.resolved().end());
  start_next();
  const auto any_is = [this](State state) {
    return std::ranges::count(attempts_, state, &Attempt::state) != 0;
  };
  if (any_is(State::other_secret)) return end(Outcome::other_secret);
  if (!any_is(State::pending)) end(Outcome::lost);
}

void Race::end(Outcome outcome) {
  std::exchange(on_end_, [](Outcome) {})(outcome);
}

bool Race::awaits_a_process() const {
  return std::ranges::any_of(attempts_, &Attempt::is_answered_by_a_host);
}

std::string Race::describe_attempts() const {
  std::string list;
  for (const auto& attempt : attempts_) {
    const Route& route = attempt->route();
    const bool is_just_elsewhere = is_local(route) && attempt->state() == State::vacant &&
                                   !context_.book.is_proven(target_.member, route);
    const std::string remark = is_just_elsewhere ? "not on this host" : attempt->remark();
    if (!remark.empty())
      list += text("{}{} ({})", list.empty() ? "" : ", ", describe(route), remark);
  }
  return list;
}

}  // namespace convoke::network
