// Passes the ranks' output on in whole lines, so that no two are mixed.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "run/pipe.hpp"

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
    int destination;
    std::string unfinished_line;
  };

  void run();
  std::string take_notices();
  void drain();
  static void pump(Stream& stream, size_t bytes);
  static void finish(Stream& stream);

  std::vector<Stream> streams_;
  Pipe doorbell_;  // rung for a notice, and closed to stop the thread
  std::mutex mutex_;
  std::string notices_;
  std::thread thread_;
};

}  // namespace convoke::tool
