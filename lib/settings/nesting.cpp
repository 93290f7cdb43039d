#include "settings/nesting.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke {
namespace {

using Kind = Launcher::Kind;

class Nesting {
 public:
  explicit Nesting(const Environment& environment)
      : environment_(environment), ancestry_(environment.ancestry()) {}

  Launcher innermost(const std::vector<Launcher>& launchers) const {
    std::optional<Launcher> inner;
    for (const Launcher& launcher : launchers) {
      const auto is_original = [&](const Launcher& other) { return echoes(launcher, other); };
      if (inner && (is_leftover(launcher) || std::ranges::any_of(launchers, is_original))) continue;
      inner = inner ? inner_of(*inner, launcher) : launcher;
    }
    return std::move(inner).value();
  }

 private:
  std::optional<uint64_t> rank(const Launcher& launcher) const {
    return environment_.number(launcher.rank_variable);
  }

  std::optional<uint64_t> size(const Launcher& launcher) const {
    return environment_.number(launcher.size_variable);
  }

  // Images and Kubernetes operators leave RANK=0 WORLD_SIZE=1 for programs that demand them. An
  // image sets them last, so the order of the processes would mistake it for the innermost.
  bool is_leftover(const Launcher& launcher) const {
    return launcher.kind == Kind::script && size(launcher) == 1;
  }

  // Whether `copy` only repeats what `original` says, as with `srun --mpi=pmi2`.
  bool echoes(const Launcher& copy, const Launcher& original) const {
    return copy.kind >= Kind::protocol && original.kind < Kind::kubernetes &&
           rank(copy) == rank(original) && (!size(copy) || size(copy) == size(original)) &&
           !is_seen_inside(copy, original);
  }

  // Whether an ancestor of this process had the variables of `outer`, but not yet those of `inner`.
  bool is_seen_inside(const Launcher& inner, const Launcher& outer) const {
    for (const Environment& ancestor : ancestry_) {
      const auto had = [&](const Launcher& launcher) {
        return ancestor.get(launcher.rank_variable) == environment_.get(launcher.rank_variable) &&
               ancestor.get(launcher.size_variable) == environment_.get(launcher.size_variable);
      };
      if (!had(inner) || !had(outer)) return had(outer);
    }
    return false;
  }

  // Picks the inner of two launchers. The kind of `first` must not come after that of `second`.
  const Launcher& inner_of(const Launcher& first, const Launcher& second) const {
    if (second.kind == Kind::kubernetes || is_seen_inside(first, second)) return first;
    if (first.kind == Kind::kubernetes || is_seen_inside(second, first)) return second;

    const bool sizes_agree = !size(first) || !size(second) || size(first) == size(second);
    // If `first` gives no size, a protocol or a script may supply it. A scheduler may not, since
    // its rank may agree by chance.
    if (rank(first) == rank(second) && sizes_agree) {
      return !size(first) && second.kind >= Kind::protocol ? second : first;
    }
    if (size(second) == 1) return first;
    if (size(first) == 1 && second.kind >= Kind::protocol) return second;
    const bool usual_order = first.kind < second.kind && second.kind < Kind::protocol;
    if (usual_order && size(first) != 1) return first;
    refuse(
        "{}, but {}, and which of them started this process cannot be told: unset the wrong "
        "variables, or set CONVOKE_RANK and CONVOKE_SIZE",
        describe(first), describe(second));
  }

  // As in "Open MPI gives OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3"
  std::string describe(const Launcher& launcher) const {
    std::string words = text("{} gives", launcher.name);
    for (const std::string_view variable : {launcher.rank_variable, launcher.size_variable}) {
      if (!environment_.has(variable)) continue;
      words += text(" {}={}", variable, parse::printable(environment_.get(variable)));
    }
    return words;
  }

  const Environment& environment_;
  const std::vector<Environment> ancestry_;
};

}  // namespace

std::optional<Launcher> innermost_launcher(const Environment& environment) {
  const std::vector<Launcher> launchers = find_launchers(environment);
  if (launchers.empty()) return std::nullopt;
  return launchers.size() == 1 ? launchers.front() : Nesting(environment).innermost(launchers);
}

}  // namespace convoke
