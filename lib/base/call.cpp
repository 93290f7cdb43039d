#include "base/call.hpp"

#include <array>

#include "base/text.hpp"
#include "base/types.hpp"

namespace convoke {
namespace {

std::string_view operator_name(uint8_t op) {
  switch (op) {
    case Call::kPrescaledSum:
      return "pre-scaled sum";
    case Call::kCommutingCallback:
      return "user operator";
    case Call::kOrderedCallback:
      return "non-commuting user operator";
    default:
      return kOperatorNames[is_built_in(op) ? op : 0];
  }
}

std::string describe_arguments(const Call& call) {
  using enum Operation;
  const Operation operation = call.operation;
  const bool pairwise_counts =
      operation == gatherv || operation == scatterv || operation == alltoallv;
  const bool rooted = operation == broadcast || operation == reduce || operation == gather ||
                      operation == gatherv || operation == scatter || operation == scatterv;

  std::string words(type_info(call.dtype).name);
  if (call.op != 0) words += text(" {}", operator_name(call.op));
  if (!pairwise_counts) words += text(", {} element{}", call.count, call.count == 1 ? "" : "s");
  if (rooted) words += text(", root {}", call.root);
  if (operation == send || operation == recv) {
    words += call.root == CONVOKE_ANY_TAG ? ", any tag" : text(", tag {}", call.root);
  }
  if ((call.flags & Call::kExact) != 0) words += ", exact";
  return words;
}

}  // namespace

std::string_view name_of(Operation operation) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"barrier", "broadcast", "allreduce", "reduce", "scan", "reduce_scatter", "reduce_scatterv",
       "allgather", "allgatherv", "gather", "gatherv", "scatter", "scatterv", "alltoall",
       "alltoallv", "split", "agree", "send", "recv"});
  const auto index = static_cast<size_t>(operation);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string describe(const Call& call) {
  std::string words(name_of(call.operation));
  if (call.sequence != 0) words += text(" #{}", call.sequence);
  if (call.refused()) return words + " (refused for its arguments)";
  using enum Operation;
  if (call.operation == barrier || call.operation == split || call.operation == agree) return words;
  return text("{} ({})", words, describe_arguments(call));
}

}  // namespace convoke
