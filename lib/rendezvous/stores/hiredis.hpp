// Redis's protocol, by hiredis, which is loaded on first use. Only its formatter and its parser are
// used, since its own sockets can raise SIGPIPE and cannot be interrupted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::hiredis {

// Throws CONVOKE_ERROR_UNSUPPORTED, as does all else here, if hiredis is not installed.
void require();

std::string format_command(const std::vector<std::string_view>& words);

struct Reply {
  enum class Kind : uint8_t { value, absent, error };

  Kind kind = Kind::value;
  std::string bytes;
};

class ReplyParser {
 public:
  ReplyParser();
  ReplyParser(const ReplyParser&) = delete;
  ~ReplyParser();

  // Gives the reply once its last byte has come. Throws BrokenStream on nonsense.
  std::optional<Reply> feed(std::string_view bytes);

 private:
  void* reader_;
  size_t fed_ = 0;
};

}  // namespace convoke::hiredis
