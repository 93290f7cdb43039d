#pragma once

#include "os/descriptor.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/waiter.hpp"

namespace convoke::tcp_store {

// Listens on the address itself if it implies one host. Otherwise it listens on the port of every
// address of this host, in both families, since peers may resolve the name differently.
os::Descriptor listen_at(const StoreAddress& address, const Waiter& waiter);

}  // namespace convoke::tcp_store
