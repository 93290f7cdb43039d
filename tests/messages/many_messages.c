/* Rank 0 receives COUNT tagged messages from itself and two peers, all in one thread, and checks
 * them. A fourth rank has left beforehand. Only `measured` is counted.
 *
 *   many_messages COUNT WORDS
 *
 * WORDS may hold "reversed" or "shuffled", for the order of the receives and the waits; "posted",
 * for receives before sends; "wild", for some with any source or any tag; and "alone", for no
 * sender but rank 0. */
#include <convoke.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSenders = 3, kRanks = 4, kLongest = 64 };

typedef struct {
  int sent[kLongest];
  int received[kLongest];
  convoke_envelope envelope;
  convoke_request* send;
  convoke_request* receive;
} Message;

static convoke_comm* comms[kRanks];
static Message* messages; /* by tag */
static int* order;
static int count;
static int senders = kSenders;
static const char* words;

static void succeed(convoke_status status) {
  if (status == CONVOKE_OK) return;
  fprintf(stderr, "%s\n", convoke_last_error());
  exit(EXIT_FAILURE);
}

static void finish(convoke_request* request) {
  succeed(convoke_request_wait(request, CONVOKE_NO_TIMEOUT));
  succeed(convoke_request_free(request));
}

static void send_all(void) {
  for (int tag = 0; tag < count; ++tag) {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &messages[tag].send;
    messages[tag].sent[0] = tag;
    succeed(convoke_send(comms[tag % senders], messages[tag].sent, kLongest, CONVOKE_INT32, 0, tag,
                         &options));
  }
}

/* Only one sender's messages are taken with any tag, so that every receive finds one. */
static void receive_all(void) {
  const int wild = strstr(words, "wild") != NULL;
  for (int i = 0; i < count; ++i) {
    const int tag = order[i];
    const int any_tag = wild && tag % senders == 1;
    const int any_source = wild && !any_tag && tag % 2 == 0;
    Message* message = &messages[tag];
    message->envelope = (convoke_envelope)CONVOKE_ENVELOPE_INIT;
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &message->receive;
    succeed(convoke_recv(comms[0], message->received, kLongest, CONVOKE_INT32,
                         any_source ? CONVOKE_ANY_SOURCE : tag % senders,
                         any_tag ? CONVOKE_ANY_TAG : tag, &message->envelope, &options));
  }
}

__attribute__((noinline)) static void measured(void) {
  const int posted = strstr(words, "posted") != NULL;
  if (posted) receive_all();
  send_all();
  if (!posted) receive_all();
  for (int i = 0; i < count; ++i) finish(messages[order[i]].receive);
  for (int i = 0; i < count; ++i) finish(messages[order[i]].send);
}

static void choose_order(void) {
  for (int i = 0; i < count; ++i) order[i] = strstr(words, "reversed") ? count - 1 - i : i;
  for (int i = count - 1; i > 0 && strstr(words, "shuffled"); --i) {
    const int other = rand() % (i + 1);
    const int tag = order[i];
    order[i] = order[other];
    order[other] = tag;
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return EXIT_FAILURE;
  count = (int)strtol(argv[1], NULL, 10);
  words = argv[2];
  if (strstr(words, "alone")) senders = 1;
  messages = calloc(count, sizeof *messages);
  order = calloc(count, sizeof *order);
  choose_order();

  const convoke_setting store = {"store", "local://many-messages"};
  convoke_request* requests[kRanks];
  for (int rank = 0; rank < kRanks; ++rank) {
    const convoke_comm_config config = {
        sizeof config, CONVOKE_CONFIG_RANK, rank, kRanks, NULL, &store, 1, &requests[rank]};
    succeed(convoke_comm_create(&config, &comms[rank]));
  }
  for (int rank = 0; rank < kRanks; ++rank) finish(requests[rank]);
  for (int rank = 1; rank < kRanks; ++rank) { /* connects */
    succeed(convoke_send(comms[rank], NULL, 0, CONVOKE_INT32, 0, 0, NULL));
    succeed(convoke_recv(comms[0], NULL, 0, CONVOKE_INT32, rank, 0, NULL, NULL));
  }
  succeed(convoke_comm_destroy(comms[kSenders]));

  measured();
  for (int tag = 0; tag < count; ++tag) {
    const Message* message = &messages[tag];
    if (message->received[0] != message->envelope.tag ||
        message->envelope.source != tag % senders) {
      return EXIT_FAILURE;
    }
  }
  for (int rank = 0; rank < kSenders; ++rank) succeed(convoke_comm_destroy(comms[rank]));
  return EXIT_SUCCESS;
}
