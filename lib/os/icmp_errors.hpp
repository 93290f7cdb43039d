#pragma once

namespace convoke::os {

// A firewall's ICMP rejection and a closed port's reset both fail a connect with ECONNREFUSED.
// Queueing ICMP errors (IP_RECVERR) tells them apart. Turn that off once connected, or a transient
// error would end the connection.
void keep_icmp_errors(int socket, int family, bool keep);
bool has_icmp_error(int socket);

}  // namespace convoke::os
