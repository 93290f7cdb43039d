/* Checks of send and receive. */
#include "collectives.h"

/* A receive may have room to spare, which must stay untouched. */
enum { kSpareElements = 3 };

static int tag_of(const Trial* trial, int sender) { return (int)(draw(trial, sender, 0) >> 1); }

static void check_envelope(const Trial* trial, const convoke_envelope* envelope, int sender) {
  if (envelope->source != sender || envelope->tag != tag_of(trial, sender) ||
      envelope->count != trial->count) {
    fail(trial, "got %zu elements from %d under tag %d, for a message from %d under tag %d",
         envelope->count, envelope->source, envelope->tag, sender, tag_of(trial, sender));
  }
}

/* Every rank sends to the one `distance` ahead. One call of the two is always asynchronous, since a
 * large send waits for its receive. */
static void check_shift(const Trial* trial, int distance) {
  const int to = (trial->rank + distance) % trial->size;
  const int from = (trial->rank + trial->size - distance) % trial->size;
  const bool send_first = draw(trial, trial->rank, 1) % 2 == 0;
  const int wanted_tag = draw(trial, trial->rank, 2) % 2 ? CONVOKE_ANY_TAG : tag_of(trial, from);
  const size_t room = trial->count + draw(trial, trial->rank, 3) % kSpareElements;
  Stage s;
  stage_open(&s, trial, trial->count, room, 0);
  stage_give(&s, 0, trial->count, input_of(trial, trial->rank, 0));
  stage_want(&s, 0, trial->count, input_of(trial, from, 0));

  convoke_envelope envelope = CONVOKE_ENVELOPE_INIT;
  convoke_request* first;
  const convoke_options in_background = call_options(true, &first);
  for (int turn = 0; turn < 2; ++turn) {
    const convoke_options* options = turn == 0 ? &in_background : &s.options;
    const convoke_status status =
        send_first == (turn == 0) ? convoke_send(trial->comm, s.send, trial->count, trial->dtype,
                                                 to, tag_of(trial, trial->rank), options)
                                  : convoke_recv(trial->comm, s.recv, room, trial->dtype, from,
                                                 wanted_tag, &envelope, options);
    complete(trial, status, &s.request);
  }
  complete(trial, CONVOKE_OK, &first);
  stage_finish(&s, CONVOKE_OK);
  check_envelope(trial, &envelope, from);
}

void check_send(const Trial* trial) {
  check_shift(trial, trial->size == 1 ? 0 : 1 + (int)(trial->seed % (uint32_t)(trial->size - 1)));
}

void check_send_to_self(const Trial* trial) { check_shift(trial, 0); }

static void send_to_root(const Trial* trial) {
  Stage s;
  stage_open(&s, trial, trial->count, 0, 0);
  stage_give(&s, 0, trial->count, input_of(trial, trial->rank, 0));
  stage_finish(&s, convoke_send(trial->comm, s.send, trial->count, trial->dtype, trial->root,
                                tag_of(trial, trial->rank), &s.options));
}

static void receive_from_all(const Trial* trial) {
  bool heard[kMostRanks] = {false};
  heard[trial->root] = true;
  for (int message = 1; message < trial->size; ++message) {
    convoke_envelope envelope = CONVOKE_ENVELOPE_INIT;
    Stage s;
    stage_open(&s, trial, 0, trial->count, 0);
    complete(trial,
             convoke_recv(trial->comm, s.recv, trial->count, trial->dtype, CONVOKE_ANY_SOURCE,
                          CONVOKE_ANY_TAG, &envelope, &s.options),
             &s.request);
    const int sender = envelope.source;
    if (sender < 0 || sender >= trial->size || heard[sender]) {
      fail(trial, "got a message that %d did not send", sender);
    }
    heard[sender] = true;
    check_envelope(trial, &envelope, sender);
    stage_want(&s, 0, trial->count, input_of(trial, sender, 0));
    stage_finish(&s, CONVOKE_OK);
  }
}

void check_any_source(const Trial* trial) {
  (trial->rank == trial->root ? receive_from_all : send_to_root)(trial);
  /* The root would take a later trial's messages too. */
  complete(trial, convoke_barrier(trial->comm, NULL), NULL);
}
