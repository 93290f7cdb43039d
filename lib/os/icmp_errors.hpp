#pragma once

namespace convoke::os {

// A firewall's ICMP rejection and a closed port's reset both fail a connect with ECONNREFUSED.
// Keeping ICMP errors tells them apart. Stop once connected, or a passing one ends the connection.
void keep_icmp_errors(int socket, int family, bool keep);
bool has_icmp_error(int socket);

}  // namespace convoke::os
