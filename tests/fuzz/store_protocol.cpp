// Reads the input as each thing that a store's server, its clients and a meeting's ranks receive.
#include "fuzz/support.hpp"
#include "network/peer_addresses.hpp"
#include "rendezvous/records.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

using namespace convoke;
using namespace convoke::rendezvous;

namespace {

void read_as_request(std::string_view bytes) {
  const auto request = tcp_store::Request::decode(bytes);
  fuzz::require(request.key.size() <= kLongestKey, "a request keeps to the limits");
  fuzz::require(bytes.starts_with(serialize(request)), "a request is read exactly");
}

void read_as_reply(std::string_view bytes) {
  const auto reply = deserialize<tcp_store::Reply>(bytes);
  fuzz::require(bytes.substr(2).starts_with(serialize(reply).substr(2)), "a reply is read exactly");
}

void read_as_announcement(std::string_view bytes) {
  const auto announcement = Announcement::decode(std::string(bytes));
  if (!announcement) return;
  fuzz::require(
      announcement->wire_version != kWireVersion || bytes.starts_with(serialize(*announcement)),
      "an announcement is read exactly");
  fuzz::require(Keys(announcement->id).block(announcement->size).size() <= kLongestKey,
                "an announcement leads to keys that fit");
}

void read_as_ticket(std::string_view bytes) {
  convoke_ticket ticket = {};
  bytes.copy(ticket.bytes, sizeof ticket.bytes);
  const std::string prefix = store_of(ticket)->ticket.prefix;
  fuzz::require(prefix.size() + Keys(std::string(kMeetingIdBytes, 0)).block(kLargestJob).size() <=
                    kLongestKey,
                "a ticket leads to keys that fit");
}

void check(const Error& error) {
  fuzz::require(error.status != CONVOKE_OK, "a failure is never a success");
  fuzz::require(error.message.find('\n') == std::string::npos, "a message is one line");
}

void read_as_complaint(std::string_view bytes) { check(decode_complaint(bytes)); }

void read_as_message(std::string_view bytes) {
  const Message message = decode_message(bytes);
  if (const auto* error = std::get_if<Error>(&message)) return check(*error);
  fuzz::require(bytes.starts_with(encode_message(message)), "a message is read exactly");

  const auto* job = std::get_if<JobPtr>(&message);
  network::PeerDecoder decoder;
  for (int rank = 0; job != nullptr && rank < (*job)->addresses.size(); ++rank) {
    const network::AddressEntry entry = encode_peer(decoder.decode((*job)->addresses[rank], rank));
    fuzz::require(encode_peer(decoder.decode(entry, rank)) == entry, "addresses are stable");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto read : {read_as_request, read_as_reply, read_as_announcement, read_as_ticket,
                          read_as_complaint, read_as_message}) {
    try {
      read(fuzz::as_text(data, size));
    } catch (const Error& refusal) {
      check(refusal);
    }
  }
  return 0;
}
