// Reads the input as each thing that a store's server, its clients and a meeting's ranks receive.
#include "fuzz/support.hpp"
#include "rendezvous/stores/records.hpp"
#include "rendezvous/stores/store.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

using namespace convoke;

namespace {

void read_as_greeting(std::string_view bytes) {
  if (!tcp_store::may_be_greeting(bytes) || bytes.size() < tcp_store::kGreetingBytes) return;
  const std::string_view greeting = bytes.substr(0, tcp_store::kGreetingBytes);
  fuzz::require(!tcp_store::incompatibility(greeting, "").empty() ||
                    !tcp_store::incompatibility(greeting, "secret").empty(),
                "no greeting suits ranks both with and without a secret");
}

void read_as_requests(std::string_view bytes) {
  std::string_view rest = bytes;
  while (const auto request = tcp_store::take_request(rest)) {
    fuzz::require(request->key.size() <= kLongestKey && request->value.size() <= kLargestGuestValue,
                  "a request keeps to the limits");
    fuzz::require(tcp_store::encode(*request).append(rest) == bytes, "a request is read exactly");
    bytes = rest;
  }
}

void read_as_notice(std::string_view bytes) {
  const auto notice = meeting::decode_notice(bytes);
  if (!notice) return;
  fuzz::require(bytes.starts_with(meeting::encode_notice(*notice)), "a notice is read exactly");
  fuzz::require(meeting::Keys(notice->job).receipt(notice->size).size() <= kLongestKey,
                "a notice leads to keys that fit");
}

void check(const Error& error) {
  fuzz::require(error.status != CONVOKE_OK, "a failure is never a success");
  fuzz::require(error.message.find('\n') == std::string::npos, "a message is one line");
}

void read_as_complaint(std::string_view bytes) { check(meeting::decode_complaint(bytes)); }

void read_as_verdict(std::string_view bytes) {
  const meeting::Verdict verdict = meeting::decode_verdict(bytes);
  if (const auto* error = std::get_if<Error>(&verdict)) return check(*error);
  fuzz::require(bytes.starts_with(meeting::encode_verdict(verdict)), "cards are read exactly");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto read :
       {read_as_greeting, read_as_requests, read_as_notice, read_as_complaint, read_as_verdict}) {
    try {
      read(fuzz::as_text(data, size));
    } catch (const Error& refusal) {
      check(refusal);
    }
  }
  return 0;
}
