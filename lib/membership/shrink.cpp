#include "membership/shrink.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace convoke::membership {

GroupId successor_id(GroupId group, const std::vector<MemberId>& survivors) {
  GroupId id = mix(group, "shrink");
  for (const MemberId member : survivors) id = mix(id, member);
  return id;
}

void Shrink::start(std::vector<int> exclude, Time deadline, ShrinkCallback done) {
  if (consensus_.has_request() || consensus_.has_delivered()) {
    return group_.context.defer([done = std::move(done)] {
      done(Error(CONVOKE_ERROR_INVALID_ARGUMENT, "shrink was already called on this communicator"));
    });
  }
  // Slower ranks may still finish the collectives that this one has finished.
  group_.fail({{CONVOKE_ERROR_ABORTED,
                text("{} is shrinking the communicator; call convoke_comm_shrink to go on",
                     group_.roster.name(group_.self)),
                {group_.self}},
               group_.activity(0).finished + 1});

  auto deliver = [parent = group_.id, done = std::move(done)](Consensus::Result result) {
    const auto* decision = std::get_if<Decision>(&result);
    if (decision == nullptr) return done(std::get<Error>(std::move(result)));
    done(Survivors{successor_id(parent, decision->survivors), decision->survivors});
  };
  consensus_.start({.exclude = group_.roster.checked(std::move(exclude)),
                    .deadline = deadline,
                    .done = std::move(deliver)});
}

std::optional<std::vector<MemberId>> Shrink::unclaimed() const {
  const std::optional<Decision>& decision = consensus_.decision();
  if (!decision || consensus_.has_delivered()) return std::nullopt;
  if (!holds(decision->survivors, group_.context.self)) return std::nullopt;
  return decision->survivors;
}

}  // namespace convoke::membership
