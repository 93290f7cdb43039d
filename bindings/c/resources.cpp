// The C ABI: stores and operators.
#include "handles.hpp"
#include "rendezvous/stores/address.hpp"

using namespace convoke;
using namespace convoke::abi;

convoke_status convoke_store_create(const char* url, convoke_store** store) {
  return guarded(nullptr, [&] {
    required(store, "store") = nullptr;
    *store = new convoke_store{parse_store_url(&required(url, "url"))};
  });
}

convoke_status convoke_store_create_custom(const convoke_store_callbacks* callbacks,
                                           convoke_store** store) {
  return guarded(nullptr, [&] {
    required(store, "store") = nullptr;
    *store = new convoke_store{custom_store(read_struct(callbacks, 0, "callbacks"))};
  });
}

convoke_status convoke_ticket_issue(convoke_ticket* ticket) {
  return guarded(nullptr, [&] {
    convoke_ticket& result = required(ticket, "ticket");
    JoinOptions options = load_settings({.rank = 0, .size = 1}).join;
    options.local = false;  // the ranks may be anywhere
    result = issue_ticket(options);
  });
}

convoke_status convoke_store_create_from_ticket(const convoke_ticket* ticket,
                                                convoke_store** store) {
  return guarded(nullptr, [&] {
    required(store, "store") = nullptr;
    *store = new convoke_store{store_of(required(ticket, "ticket"))};
  });
}

convoke_status convoke_store_destroy(convoke_store* store) {
  delete store;
  return CONVOKE_OK;
}

convoke_status convoke_op_create(convoke_comm* comm, convoke_reduce_fn function, void* context,
                                 int commutes, convoke_op* op) {
  return guarded(comm, [&] {
    convoke_op& result = required(op, "op");
    result = communicator_of(comm).operators().add_callback(function, context, commutes != 0);
  });
}

convoke_status convoke_op_create_prescaled_sum(convoke_comm* comm, const void* factor,
                                               convoke_dtype dtype, convoke_op* op) {
  return guarded(comm, [&] {
    convoke_op& result = required(op, "op");
    result = communicator_of(comm).operators().add_prescaled_sum(factor, dtype);
  });
}

convoke_status convoke_op_destroy(convoke_comm* comm, convoke_op op) {
  return guarded(comm, [&] { communicator_of(comm).operators().remove(op); });
}
