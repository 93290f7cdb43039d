#include "transports/verbs/async_events.hpp"

#include <fcntl.h>

#include "base/log.hpp"

namespace convoke::verbs {
namespace {

bool changes_port(ibv_event_type type) {
  return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
         type == IBV_EVENT_LID_CHANGE || type == IBV_EVENT_PKEY_CHANGE ||
         type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_CLIENT_REREGISTER;
}

}  // namespace

AsyncEvents::AsyncEvents(ibv_context* context, std::string device)
    : context_(context), device_(std::move(device)) {
  ::fcntl(unread(), F_SETFL, O_NONBLOCK);
}

// A queue cannot be destroyed until its event has been acknowledged, so the FatalEvent that is its
// context is valid until then.
void AsyncEvents::read() {
  for (ibv_async_event event = {}; ibv().get_async_event(context_, &event) == 0;) {
    const char* name = ibv().event_type_str(event.event_type);
    FatalEvent* victim = victim_of(event);
    if (victim != nullptr) *victim = name;
    ibv().ack_async_event(&event);
    if (victim != nullptr) doorbell_.ring();
    if (changes_port(event.event_type)) {
      ++port_changes_;
      log(CONVOKE_LOG_INFO, "{}:{} reports: {}", device_, event.element.port_num, name);
    }
  }
}

FatalEvent* AsyncEvents::victim_of(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      return static_cast<FatalEvent*>(event.element.qp->qp_context);
    case IBV_EVENT_CQ_ERR:
      return static_cast<FatalEvent*>(event.element.cq->cq_context);
    case IBV_EVENT_SRQ_ERR:
      return static_cast<FatalEvent*>(event.element.srq->srq_context);
    case IBV_EVENT_DEVICE_FATAL:
      return &device_fault_;
    default:
      return nullptr;
  }
}

}  // namespace convoke::verbs
