#include "rendezvous/stores/address.hpp"

#include <charconv>
#include <climits>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke {
namespace {

using Kind = StoreAddress::Kind;

constexpr uint16_t kRedisPort = 6379;
constexpr size_t kLongestSocketName = 80;

void read_host_and_port(std::string_view value, StoreAddress& address) {
  const auto parsed = parse::host_and_port(value);
  if (!parsed) refuse("its host or port is malformed");
  address.host = parsed->host;
  if (parsed->port != 0) address.port = parsed->port;
  if (address.port == 0) refuse("it has no port");
}

// A percent sign that starts no escape stands for itself.
std::string percent_decode(std::string_view value) {
  std::string decoded;
  for (size_t i = 0; i < value.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = value.data() + i + 1;
    const bool escape = value[i] == '%' && i + 2 < value.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : value[i];
    if (escape) i += 2;
  }
  return decoded;
}

StoreAddress tcp_address(std::string_view rest) {
  StoreAddress address{.kind = Kind::tcp};
  if (rest.ends_with('/')) rest.remove_suffix(1);
  read_host_and_port(rest, address);
  return address;
}

StoreAddress local_address(std::string_view name) {
  if (name.empty() || name.size() > kLongestSocketName || parse::printable(name) != name) {
    refuse("its name must have 1 to {} printable characters", kLongestSocketName);
  }
  return {.kind = Kind::local, .path = std::string(name)};
}

StoreAddress file_address(std::string_view path) {
  if (!path.starts_with('/')) refuse("its folder must be an absolute path, after two slashes");
  if (path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos) {
    refuse("its folder is not a possible path");
  }
  return {.kind = Kind::file, .path = std::string(path)};
}

StoreAddress redis_address(std::string_view rest) {
  StoreAddress address{.kind = Kind::redis, .port = kRedisPort};
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    std::string_view credentials = rest.substr(0, at);
    if (const size_t colon = credentials.find(':'); colon != std::string_view::npos) {
      address.user = percent_decode(credentials.substr(0, colon));
      credentials.remove_prefix(colon + 1);
    }
    address.password = percent_decode(credentials);
    rest.remove_prefix(at + 1);
  }
  const size_t slash = rest.find('/');
  read_host_and_port(rest.substr(0, slash), address);
  if (slash != std::string_view::npos && slash + 1 < rest.size()) {
    const auto database = parse::number(rest.substr(slash + 1), 0, INT_MAX);
    if (!database) refuse("its database is not a number");
    address.database = static_cast<int>(*database);
  }
  return address;
}

// "host:port" is a TCP store, and "/dir" a file store.
StoreAddress address_without_scheme(std::string_view value) {
  if (value.starts_with('/')) return file_address(value);
  const auto parsed = parse::host_and_port(value);
  if (!parsed || parsed->port == 0) refuse("it has no scheme, and is not host:port");
  if (parse::lower_case(parsed->host) == "redis") refuse("it could be a TCP store or a Redis one");
  return tcp_address(value);
}

StoreAddress read_url(std::string_view url) {
  const size_t separator = url.find("://");
  if (separator == std::string_view::npos) return address_without_scheme(url);
  const std::string scheme = parse::lower_case(url.substr(0, separator));
  const std::string_view rest = url.substr(separator + 3);
  if (scheme == "tcp") return tcp_address(rest);
  if (scheme == "local") return local_address(rest);
  if (scheme == "file") return file_address(rest);
  if (scheme == "redis") return redis_address(rest);
  refuse("its scheme is unknown");
}

}  // namespace

bool StoreAddress::on_loopback() const {
  const std::optional<network::IpAddress> literal = network::IpAddress::parse(host);
  return literal && literal->is_loopback();
}

std::string StoreAddress::describe() const {
  const std::string place =
      host.find(':') == std::string::npos ? text("{}:{}", host, port) : text("[{}]:{}", host, port);
  switch (kind) {
    case Kind::tcp:
      return "tcp://" + place;
    case Kind::local:
      return "local://" + path;
    case Kind::file:
      return "file://" + path;
    case Kind::redis:
      return text("redis://{}/{}", place, database);
    case Kind::ticket:
      return text("the process that made the ticket or unique id, at port {}", port);
    case Kind::custom:
      break;
  }
  return "the caller's store";
}

std::string hide_credentials(std::string_view url) {
  const size_t separator = url.find("://");
  const size_t at = url.rfind('@');
  const size_t start = separator < at ? separator + 3 : 0;
  const std::string_view scheme = url.substr(0, start);
  std::string shown(url.substr(start));
  if (at != std::string_view::npos) {
    shown.replace(0, at - start, "***");
  } else if (parse::lower_case(scheme).find("redis") != std::string::npos &&
             !parse::host_and_port(parse::split(shown, '/').front())) {
    shown = "***";  // perhaps a password whose "@host" was forgotten
  }
  // Other Redis clients take a password in a query.
  if (const size_t query = shown.find('?'); query != std::string::npos) {
    shown.replace(query + 1, std::string::npos, "***");
  }
  return parse::printable(std::string(scheme) + shown);
}

std::shared_ptr<const StoreAddress> parse_store_url(std::string_view url) {
  try {
    return std::make_shared<const StoreAddress>(read_url(parse::unquote(url)));
  } catch (const Error& error) {
    refuse("\"{}\" names no store, since {}: use {}", hide_credentials(url), error.message,
           kStoreUrlForms);
  }
}

std::shared_ptr<const StoreAddress> custom_store(const convoke_store_callbacks& callbacks) {
  if (callbacks.set == nullptr) refuse("a custom store needs a `set` callback");
  if (callbacks.get == nullptr) refuse("a custom store needs a `get` callback");
  const auto release = [](const convoke_store_callbacks* copy) {
    if (copy->release != nullptr) copy->release(copy->context);
    delete copy;
  };
  auto address = std::make_shared<StoreAddress>();
  address->kind = Kind::custom;
  address->callbacks = {new convoke_store_callbacks(callbacks), release};
  return address;
}

}  // namespace convoke
