// The order in which a long call's pieces run, and how far ahead of them its messages move.
//
// All ranks keep to the same order of ticks, so each pair's messages come in the order that they
// are needed. A posted receive therefore needs no matching, and in shared memory a step can reduce
// straight out of the peers' queues.
#include <algorithm>

#include "base/copy.hpp"
#include "executor/executor.hpp"

namespace convoke {
namespace {

// A GPU's copies have a long latency but run many at once, so a call on a GPU may have this many
// sends outstanding beyond the window.
constexpr size_t kGpuLead = 32;

// Limits the memory of receives that are posted ahead into buffers. At this many bytes no new tick
// is posted, and at twice as many the current tick stops too. Payloads that go straight to the
// output do not count.
constexpr size_t kMostBytesBuffered = size_t{8} << 20;

}  // namespace

// Runs the rest of one tick. True after the last.
[[gnu::noinline]] bool Executor::run_pipeline() {
  const bool may_run = at_.is_in_tick || begin_tick();
  const size_t end = program_->end_stage_at(at_.tick);
  while (may_run && at_.stage < end && run_stage()) ++at_.stage;
  if (!may_run || at_.stage < end) {
    poll_posted();
    return false;
  }

  // A stage's last send normally flushes, but it is skipped once its block has run out of tiles.
  links_.flush();
  poll_posted();
  at_.is_in_tick = false;
  moved_ = true;
  if (++at_.tick < program_->ticks()) return false;
  at_ = {};
  return true;
}

// A tick may begin only when the sends from before the window have ended. A tile that is offered
// for in-place reduction stays outstanding until the peer has reduced it. That needs one more tick
// of window, or ranks would wait for each other at every tile.
bool Executor::begin_tick() {
  size_t window = program_->pipeline().lag;
  if (program_->may_outrun_window()) {
    if (program_->offers_in_place()) ++window;
    if (engine_ != nullptr) window += kGpuLead / std::max<size_t>(program_->sends_per_tick(), 1);
  }
  const size_t oldest = at_.tick - std::min(window, at_.tick);
  if (!links_.has_sent_all_up_to(serial_before_call_ + program_->last_serial_before(oldest))) {
    return false;
  }
  if (links_.has_remote_peers()) post_ahead();
  at_.stage = program_->first_stage_at(at_.tick);
  at_.action = program_->stage_start(at_.stage);
  at_.is_in_tick = true;
  return true;
}

bool Executor::run_stage() {
  const size_t tile = at_.tick - program_->tick_of(at_.stage, 0);
  for (const size_t end = program_->stage_start(at_.stage + 1); at_.action < end; ++at_.action) {
    const Action& action = program_->actions()[at_.action];
    for (; at_.slice < action.slices; ++at_.slice) {
      const std::optional<Piece> piece = program_->piece(action, tile, at_.slice);
      if (!piece) continue;
      if (action.cold != nullptr && waiting_ == Waiting::not_yet) {
        const size_t next = tile * program_->pipeline().tile_bytes + piece->bytes;
        warm_pages(action.cold + next, std::min(piece->bytes, action.bytes - next));
      }
      if (!run(action, *piece)) return false;
      moved_ = true;
    }
    at_.slice = 0;
  }
  return true;
}

// A receive that is left out here is posted when its step runs.
void Executor::post_ahead() {
  if (at_.ticks_posted < at_.tick) {
    at_.ticks_posted = at_.tick;
    at_.posted_in_part = false;
  }
  const size_t end = std::min(at_.tick + program_->pipeline().lag, program_->ticks());
  while (!at_.posted_in_part && at_.ticks_posted < end &&
         links_.receive_buffers().bytes_in_use() < kMostBytesBuffered) {
    at_.posted_in_part = !post_tick(at_.ticks_posted);
    if (!at_.posted_in_part) ++at_.ticks_posted;
  }
}

bool Executor::post_tick(size_t tick) {
  const size_t end = program_->stage_start(program_->end_stage_at(tick));
  for (size_t next = program_->stage_start(program_->first_stage_at(tick)); next < end; ++next) {
    const Action& action = program_->actions()[next];
    if (action.verb == Step::Verb::send) continue;
    const size_t tile = tick - program_->tick_of(action.node->stage, 0);
    for (size_t slice = 0; slice < action.slices; ++slice) {
      const std::optional<Piece> piece = program_->piece(action, tile, slice);
      if (piece && !post(action, *piece)) return false;
    }
  }
  return true;
}

// A payload goes straight to the output if every earlier step has finished with that place.
bool Executor::post(const Action& action, const Piece& piece) {
  const int last_use = action.node->last_use_stage;
  const bool has_place =
      action.node->writes_only_output && action.verb == Step::Verb::copy && !piece.is_scattered &&
      (last_use == Plan::Node::kNone || program_->tick_of(last_use, piece.tile) < at_.tick) &&
      may_write(action, piece.tile);

  for (const Source& source : action.sources) {
    if (!source.is_message() || links_.receiver(source.peer).reads_in_place()) continue;
    if (links_.channel(source.peer) == nullptr ||
        links_.receive_buffers().bytes_in_use() >= 2 * kMostBytesBuffered) {
      return false;
    }
    links_.post(source.peer, header_of(action, piece), has_place ? piece.target : nullptr);
  }
  return true;
}

void Executor::poll_posted() {
  links_.for_each_posted([this](int peer) {
    try {
      if (links_.receiver(peer).poll()) moved_ = true;
    } catch (const UnexpectedHeader& headers) {
      throw explain(peer, headers);
    }
  });
}

}  // namespace convoke
