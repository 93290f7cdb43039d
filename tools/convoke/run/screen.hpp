// One place where the ranks' output ends up: a terminal, a file or a pipe.
//
// Lines go out whole, so that no two are mixed. An unfinished line, such as a progress bar or a
// prompt, goes out after a moment and stays open. Other ranks' lines wait a little for it to end.
// If it does not, it is broken off, and starts again from its beginning when there is more of it.
#pragma once

#include <string>
#include <string_view>

#include "base/time.hpp"

namespace convoke::tool {

// Returns false if the reader has gone.
bool write_all(int fd, std::string_view bytes);

// What one rank has written to one stream, from the start of the first line that is not yet out.
struct Backlog {
  void add(std::string_view more, Time now);

  int destination;
  std::string bytes;
  size_t whole_lines = 0;  // how many of the bytes are whole lines
  size_t shown = 0;        // how many have gone out already
  Time since = kNever;     // when the rest began to wait
  bool is_bar = false;     // the unfinished line redraws itself after a carriage return
  bool is_cut = false;     // the unfinished line is probably just where a full buffer ended
};

class Screen {
 public:
  // When `show` should next be called for this backlog.
  Time due(const Backlog& backlog) const;

  // Writes its whole lines, or else its unfinished one. Returns false if the reader has gone.
  bool show(Backlog& backlog);

  // Nothing more will be added, so its last line gets a newline.
  void close(Backlog& backlog);

  // Ends the open line, if there is one.
  void break_line();

 private:
  Backlog* open_ = nullptr;  // whose unfinished line was written last
};

}  // namespace convoke::tool
