// In place of the timing loop: makes the calls that `./dev measure` orders, when it says so.
//
// Across a long link, ranks leave a library's barrier at different times, so a barrier cannot start
// the timing. tools/measure/network_race/control.py has the protocol.
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "clock.hpp"
#include "library.hpp"
#include "tagged_messages.hpp"
#include "workloads.hpp"

namespace {

class Control {
 public:
  Control() : socket_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    const char* path = std::getenv("LOOP_CONTROL");
    sockaddr_un address{.sun_family = AF_UNIX};
    std::string_view(path != nullptr ? path : "")
        .copy(address.sun_path, sizeof address.sun_path - 1);
    if (connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      throw std::runtime_error("LOOP_CONTROL names no socket");
    }
  }

  // Empty once the driver has closed the socket.
  std::string next_order() const {
    std::string line;
    for (char letter = 0; recv(socket_, &letter, 1, 0) == 1 && letter != '\n';) line += letter;
    return line;
  }

  void answer(auto... arguments) const { dprintf(socket_, arguments...); }

 private:
  int socket_;
};

void run_batch(auto workload, int calls, const Control& control) {
  workload.fill();
  control.answer("%s\n", "ready");
  control.next_order();
  const double start = now();
  for (int i = 0; i < calls; ++i) workload.call();
  const double end = now();
  library::agreed_max(0);  // so that no rank checks while another is being timed
  control.answer("%.9f %.9f %zu\n", start, end, workload.count_wrong(calls));
}

}  // namespace

int main() try {
  const library::Place place = library::start();
  const Control control;
  std::vector<float> send;
  std::vector<float> recv;
  std::string operation;
  size_t bytes = 0;
  int calls = 0;
  while (std::istringstream(control.next_order()) >> operation >> bytes >> calls) {
    send.resize(bytes / sizeof(float));
    recv.resize(operation == "allreduce" ? 0 : send.size());
    const workloads::Setting setting{place, send, recv};
    const auto run = [&](auto workload) { run_batch(std::move(workload), calls, control); };
    if (operation.starts_with("tags")) {
      run(workloads::TaggedMessages(setting, operation));
    } else {
      workloads::with_collective(operation, setting, run);
    }
  }
  library::stop();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
