#include "meeting/ticket.hpp"

#include <bit>
#include <random>

#include "errors.hpp"

namespace convoke::nccl {

Token random_token() {
  std::random_device source;
  Token token;
  for (uint8_t& byte : token) byte = static_cast<uint8_t>(source());
  return token;
}

std::string hex(const Token& token) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const uint8_t byte : token) digits += {kDigits[byte / 16], kDigits[byte % 16]};
  return digits;
}

Ticket Ticket::read(const UniqueId& id) {
  const auto ticket = std::bit_cast<Ticket>(id);
  if (ticket.format != kFormat) {
    refuse(
        "the unique id does not come from ncclGetUniqueId in Convoke's libnccl, which every "
        "rank must load");
  }
  return ticket;
}

UniqueId Ticket::write() const { return std::bit_cast<UniqueId>(*this); }

}  // namespace convoke::nccl
