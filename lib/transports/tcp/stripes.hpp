// Large messages over several rails. Rail 0 carries each one's Header, marked with kStriped, its
// Split and its first piece. Another rail carries a greeting byte, then bare pieces and padding.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "os/change_watch.hpp"
#include "os/timer.hpp"
#include "transports/tcp/shares.hpp"
#include "transports/tcp/stream.hpp"

namespace convoke::tcp {

inline constexpr size_t kSmallestStriped = size_t{64} * 1024;
inline constexpr uint64_t kStriped = uint64_t{1} << 63;  // in Header::size

class Stripes {
 public:
  // Without a source it has rail 0 alone.
  Stripes(Stream& first, std::shared_ptr<RailSource> source, int peer);

  // Each returns false until it is done, and must then be called again with the same arguments.
  bool send(const Message& message);
  bool read_split(size_t size);
  bool place(std::byte* destination);

  // Call it when small messages have been written to rail 0.
  void note_small_messages();

  // As in Channel.
  bool closed() const;
  bool wind_down();

  // Nothing while there is only rail 0.
  std::optional<pollfd> arm();

 private:
  struct Piece {
    bool done() const { return moved == size; }

    size_t offset = 0;
    size_t size = 0;
    size_t moved = 0;
  };

  struct Rail {
    std::string name;
    Stream* stream = nullptr;
    std::unique_ptr<Stream> owned;
    bool greeted = false;  // the peer's channel has it
    size_t padding_to_read = 0;
    Piece outgoing;
    Piece incoming;
    uint64_t delivered = 0;  // at the last look for silence
    Time stuck_since = kNever;
  };

  struct Preamble {
    Header header;
    Split split;
  };

  struct Watch {
    os::ChangeWatch changes;
    os::Timer timer;
    Time next_check;
  };

  void adopt_new_rails();
  bool start_watching();
  Flows read_flows();
  void plan(const Message& message);
  static bool skip_padding(Rail& rail);
  RailSet awaiting_padding() const;
  bool padding_endangers_payload() const;
  void look_for_silence(Time now);

  std::shared_ptr<RailSource> source_;
  int peer_;
  std::array<Rail, kMostRails> rails_;
  std::optional<Watch> watch_;
  Shares shares_;
  uint64_t small_writes_ = 0;  // since the last large message

  std::optional<Preamble> sending_;
  bool receiving_ = false;
  bool broken_ = false;
};

}  // namespace convoke::tcp
