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
  connector.on_presence(rank, since);
  diagnosis.on_presence(rank);
  recovery.on_presence();
}

void GroupProtocol::on_closed_by(int rank, const Activity& activity) {
  on_closed(rank, activity);
  on_presence(rank, context.now());
}

void GroupProtocol::on_announcement(const Announcement& announcement) {
  std::visit(
      Overloaded{[&](const StatusQuery& said) { diagnosis.on_query(announcement, said); },
                 [&](const QueryResult& said) { diagnosis.on_result(announcement, said); },
                 [&](const GroupFailure& said) { on_failure(said); },
                 [&](const Ballot& said) { recovery.on_ballot(announcement, said); },
                 [&](const Decision& said) { recovery.on_decision(said); }, [](const auto&) {}},
      announcement.content);
}

// Any member of the job may report on its link to a rank. Other messages must come from the group.
void GroupProtocol::on_message(MemberId sender, const Message& message) {
  if (const auto* link = std::get_if<LinkStatus>(&message)) diagnosis.on_link_status(*link);
  const std::optional<int> rank = roster.rank_of(sender);
  if (!rank) return;
  std::visit(
      Overloaded{[&](const DialFailed& said) { connector.on_dial_back_failed(*rank, said); },
                 [&](const Closed& said) { on_closed_by(*rank, said.activity); },
                 [&](const RankStatus& said) { diagnosis.on_status(*rank, said); },
                 [&](const Vote& said) { recovery.on_vote(*rank, said); }, [](const auto&) {}},
      message);
}

void GroupProtocol::resign() {
  diagnosis.resign();
  recovery.resign();
}

}  // namespace convoke::membership
