#include "membership/group_protocol.hpp"

namespace convoke::membership {
namespace {

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace

void GroupProtocol::on_presence(int rank, Time since) {
  lanes.on_presence(rank, since);
  diagnosis.on_presence(rank);
  agreements.on_presence();
  shrink.consensus().on_presence();
}

void GroupProtocol::on_closed_by(int rank, const Activity& activity) {
  on_closed(rank, activity);
  on_presence(rank, context.now());
}

void GroupProtocol::on_bulletin(const Bulletin& bulletin) {
  std::visit(Overloaded{[&](const Inquiry& news) { diagnosis.on_inquiry(bulletin, news); },
                        [&](const Search&) { diagnosis.on_search(bulletin); },
                        [&](const Finding& news) { diagnosis.on_finding(bulletin, news); },
                        [&](const Verdict& news) { on_verdict(news); },
                        [&](const Ballot& news) { on_ballot(bulletin, news); },
                        [&](const Decision& news) { on_decision(news); }, [](const auto&) {}},
             bulletin.news);
}

// Anyone may have sighted a rank. All else counts only from the group's members.
void GroupProtocol::on_note(MemberId sender, const Note& note) {
  if (const auto* sightings = std::get_if<Sightings>(&note)) diagnosis.on_sightings(*sightings);
  const std::optional<int> rank = roster.rank_of(sender);
  if (!rank) return;
  std::visit(Overloaded{[&](const DialFailed& said) { lanes.on_dial_back_failed(*rank, said); },
                        [&](const Closed& said) { on_closed_by(*rank, said.activity); },
                        [&](const Testimony& said) { diagnosis.on_testimony(*rank, said); },
                        [&](const Vote& said) { on_vote(*rank, said); }, [](const auto&) {}},
             note);
}

void GroupProtocol::resign() {
  diagnosis.resign();
  agreements.resign();
  shrink.consensus().resign();
}

void GroupProtocol::on_ballot(const Bulletin& bulletin, const Ballot& ballot) {
  if (ballot.instance == kShrink) return shrink.consensus().on_ballot(bulletin, ballot);
  agreements.on_ballot(bulletin, ballot, shrink.consensus().has_request());
}

void GroupProtocol::on_vote(int rank, const Vote& vote) {
  if (vote.instance == kShrink) return shrink.consensus().on_vote(rank, vote);
  agreements.on_vote(rank, vote);
}

void GroupProtocol::on_decision(const Decision& decision) {
  if (decision.instance == kShrink) return shrink.consensus().on_decision(decision);
  agreements.on_decision(decision);
}

}  // namespace convoke::membership
