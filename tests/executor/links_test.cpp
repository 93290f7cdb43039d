#include "executor/links.hpp"

#include <string>

#include "support/catch.hpp"

namespace convoke::test {
namespace {

// Notes how it is wound up.
class Witness final : public Channel, public LocalPeer {
 public:
  Witness(std::string& steps, std::vector<Time>& limits) : steps_(steps), limits_(limits) {}

  void quiesce() override { steps_ += 'q'; }

  void await_overwrite(Time limit) noexcept override {
    steps_ += 'o';
    limits_.push_back(limit);
  }

  size_t send(std::span<const Message> /*queue*/) override { return 0; }
  const Header* peek() override { return nullptr; }
  size_t receive(std::span<const Receive> /*queue*/) override { return 0; }
  bool closed(Check /*check*/) override { return false; }
  void show_cpu(int /*cpu*/) override {}
  std::optional<int> peer_cpu() const override { return std::nullopt; }
  pollfd arm(Interest /*interest*/) override { return {-1, 0, 0}; }
  void disarm(short /*ready_events*/) override {}

 private:
  std::string& steps_;
  std::vector<Time>& limits_;
};

// Otherwise ranks that fail together could wait for each other in a circle.
TEST_CASE("a failed rank ends all its own claims before it waits, once, for its peers'") {
  std::string steps;
  std::vector<Time> limits;
  Links links(4, [](int /*peer*/) {});
  for (const int peer : {1, 2, 3}) links.attach(peer, std::make_unique<Witness>(steps, limits));
  links.quiesce();
  CHECK(steps == "qqqooo");
  CHECK(limits == std::vector(3, limits.at(0)));
}

}  // namespace
}  // namespace convoke::test
