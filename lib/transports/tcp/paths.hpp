// A stream's changing set of connections: which to have, and which takes the next batch.
//
// Each rail keeps its first connection for good. Further flows come and go: each end says how many
// it wants on each rail, and the end that dialled the rail dials or closes them to match the larger
// number. So it does not matter which end can dial.
#pragma once

#include <vector>

#include "transports/tcp/flow.hpp"
#include "transports/tcp/flow_tuner.hpp"
#include "transports/tcp/scheduler.hpp"

namespace convoke::tcp {

class Paths {
 public:
  struct Choice {
    Flow* flow = nullptr;  // null if the batch must wait
    size_t bytes = 0;
  };

  Paths(Network& network, Arrival first);

  // The pair's first connection is first in the list. Only `refresh` changes the list.
  std::span<Flow> flows() { return flows_; }
  std::span<const Flow> flows() const { return flows_; }

  // Whether `refresh` has work to do, even for a stream of one connection that sends nothing.
  bool needs_refresh() const { return has_new_request_ || network_.has_arrivals(); }

  // Adopts, measures, dials and closes connections.
  void refresh(Time now);

  Choice choose(size_t waiting_bytes, Time now);
  void give(Flow& flow, Batch batch, Time now);

  // The request to put in front of the next chunk, if this end's demands have changed. The first
  // request also makes the peer dial the other rails.
  std::optional<Frame> take_request();
  void on_request(const Frame& request);

 private:
  struct Rail {
    Rail() = default;
    explicit Rail(const Arrival& first);

    bool exists = false;
    bool dialled_here = false;
    FlowTuner tuner;
    size_t flows_for_trial = 0;  // non-zero while a new connection is wanted to measure the rail
    size_t flows = 0;            // at the last `refresh`
    size_t dials = 0;            // under way
    Time next_dial;
  };

  void adopt(Arrival arrival, Time now);
  void review(size_t rail, const RailReport& report, Time now);
  void match_demands(size_t rail, size_t open, Time now);
  void ask_for_rails();
  Flow* flow_with_room(size_t rail);

  Network& network_;
  std::vector<Flow> flows_;
  std::vector<Rail> rails_;
  Scheduler scheduler_;
  uint64_t transmitted_ = 0;
  bool wants_rails_ = false;

  FlowDemands own_demands_ = {};
  std::optional<FlowDemands> told_demands_;
  FlowDemands peer_demands_ = {};
  uint32_t own_request_ = 0;  // the number of the latest
  uint32_t peer_request_ = 0;
  bool has_new_request_ = false;
};

}  // namespace convoke::tcp
