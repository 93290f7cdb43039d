#include "os/routes.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string_view>

#include "os/descriptor.hpp"

namespace convoke::os {
namespace {

struct RouteMessage {
  nlmsghdr header;
  rtmsg route;
};

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string attribute(uint16_t type, std::span<const uint8_t> address) {
  if (address.empty()) return "";
  const rtattr header = {static_cast<uint16_t>(sizeof(rtattr) + address.size()), type};
  return bytes_of(header).append(address.begin(), address.end());
}

std::string route_request(std::span<const uint8_t> source, std::span<const uint8_t> target) {
  const std::string attributes = attribute(RTA_DST, target) + attribute(RTA_SRC, source);
  const RouteMessage message = {
      {.nlmsg_len = static_cast<uint32_t>(sizeof message + attributes.size()),
       .nlmsg_type = RTM_GETROUTE,
       .nlmsg_flags = NLM_F_REQUEST},
      {.rtm_family = static_cast<uint8_t>(target.size() == 4 ? AF_INET : AF_INET6),
       .rtm_dst_len = static_cast<uint8_t>(8 * target.size()),
       .rtm_src_len = static_cast<uint8_t>(8 * source.size())}};
  return bytes_of(message) + attributes;
}

// 0 if the reply is an error.
unsigned interface_index_in(std::string_view reply) {
  RouteMessage message = {};
  reply.copy(reinterpret_cast<char*>(&message), sizeof message);
  if (message.header.nlmsg_type != RTM_NEWROUTE) return 0;
  rtattr header = {};
  unsigned index = 0;
  for (size_t at = sizeof message; at + sizeof header + sizeof index <= reply.size();
       at += RTA_ALIGN(std::max<size_t>(header.rta_len, sizeof header))) {
    std::memcpy(&header, &reply[at], sizeof header);
    if (header.rta_type == RTA_OIF) std::memcpy(&index, &reply[at + sizeof header], sizeof index);
  }
  return index;
}

// The kernel takes the greater of the interface's value and the host's.
int ipv4_setting(const std::string& interface, const char* name) {
  const auto read = [name](const std::string& scope) {
    int value = 0;
    std::ifstream("/proc/sys/net/ipv4/conf/" + scope + "/" + name) >> value;
    return value;
  };
  return std::max(read("all"), read(interface));
}

}  // namespace

std::string outgoing_interface(std::span<const uint8_t> source, std::span<const uint8_t> target) {
  const Descriptor kernel(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  const std::string request = route_request(source, target);
  if (!kernel || ::send(kernel.get(), request.data(), request.size(), 0) < 0) return "";
  char reply[1024];
  const ssize_t size = ::recv(kernel.get(), reply, sizeof reply, MSG_DONTWAIT);
  if (size < 0) return "";
  char name[IF_NAMESIZE] = {};
  const unsigned index = interface_index_in({reply, static_cast<size_t>(size)});
  return ::if_indextoname(index, name) != nullptr ? name : "";
}

bool has_strict_arp(const std::string& interface) {
  const int ignore = ipv4_setting(interface, "arp_ignore");
  return (ignore == 1 || ignore == 2) && ipv4_setting(interface, "arp_announce") == 2;
}

bool bind_to_interface(int socket, const std::string& interface) {
  return ::setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, interface.data(), interface.size()) == 0;
}

}  // namespace convoke::os
