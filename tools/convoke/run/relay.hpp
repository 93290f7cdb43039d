// Reads the ranks' output, and passes it on as a Screen allows.
#pragma once

#include <array>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "run/pipe.hpp"
#include "run/screen.hpp"

namespace convoke::tool {

// It has its own thread, so that a slow reader holds up neither signals nor the end of a job.
class Relay {
 public:
  // Passes on what has been written so far, and stops.
  ~Relay();

  // Lines written to the pipe will go to the descriptor `destination`. Not after start().
  void add(Pipe pipe, int destination);
  void start();

  // Puts a line of the launcher's own on stderr, after what the ranks have written so far.
  void say(std::string_view message);

 private:
  struct Stream {
    Pipe pipe;
    Screen* screen;
    Backlog backlog;
  };

  void run();
  std::string take_notices();
  void drain();
  void pump(Stream& stream, size_t bytes);
  void show_whole_lines_then(std::string_view notices);
  static void show(Stream& stream);
  Screen& screen_of(int destination);

  std::vector<Stream> streams_;
  std::array<Screen, 2> screens_;
  std::string buffer_;
  Pipe doorbell_;  // rung for a notice, and closed to stop the thread
  std::mutex mutex_;
  std::string notices_;
  std::thread thread_;
};

}  // namespace convoke::tool
