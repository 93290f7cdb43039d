// What ranks leave in a store. One rank, usually rank 0, chairs the meeting and the others are its
// guests:
//
//   1. The chair posts a notice, with a random job id, under the one fixed key.
//   2. Each guest posts its card, with a random nonce, under a key made from that id.
//   3. The chair takes the notice down and posts its verdict: everyone's card, or an error.
//
// Any notice may be a dead job's. So a guest concludes nothing from one, but posts what it finds
// wrong as a complaint, and believes only a verdict that it saw appear. The chair's id is fresh, so
// all that it reads comes from live ranks.
//
// Notices, complaints and failed verdicts keep their layout in every wire version.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/wire.hpp"

namespace convoke::meeting {

struct Keys {
  static std::string notice() { return "convoke.notice"; }

  explicit Keys(std::string_view job);

  std::string card(int rank) const { return text("{}card.{}", prefix, rank); }
  std::string receipt(int rank) const { return text("{}receipt.{}", prefix, rank); }
  std::string complaint() const { return prefix + "complaint"; }
  std::string missing() const { return prefix + "missing"; }  // in words, once the meeting is slow
  std::string verdict() const { return prefix + "verdict"; }

  std::string prefix;
};

struct Notice {
  std::string job;
  uint32_t wire_version = kWireVersion;
  int size = 0;
  std::string seal;
};

// Equal for ranks with the same secret, and empty without one.
std::string make_seal(std::string_view secret, std::string_view job);

// Each rank's nonce followed by its card, or why the meeting failed.
using Verdict = std::variant<std::vector<std::string>, Error>;

std::string encode_notice(const Notice& notice);
std::string encode_complaint(const Error& complaint);
std::string encode_verdict(const Verdict& verdict);

// Anything but a notice gives nothing, since anything may lie under a fixed key.
std::optional<Notice> decode_notice(std::string_view bytes);

// These throw if the record is damaged.
Error decode_complaint(std::string_view bytes);
Verdict decode_verdict(std::string_view bytes);
void check_signed_card(std::string_view bytes);

Error duplicate_rank(int rank);

}  // namespace convoke::meeting
