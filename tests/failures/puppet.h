/* A rank that does what its stdin says, so that a test can stage a failure step by step.
 *
 * A command is one line: "ID VERB NAME=VALUE...". Its reply is one line of tab-separated fields:
 * "reply", the id, the status, the monotonic time, the ranks at fault, a value and the message.
 * Any command takes thread=1, to run beside later ones. Library calls take timeout=MS, and async=1
 * to go through a request. */
#ifndef PUPPET_H
#define PUPPET_H

#include <convoke.h>

typedef struct {
  char line[512];
  long id;
  char verb[32];
  convoke_comm* comm;
  convoke_options options;
  convoke_request* request;

  convoke_status status;
  double ended;
  char faults[256];
  char value[512];
  char message[4096];
} Command;

/* A broken promise, or a bad command, ends the process. */
void require(int condition, const char* problem);

long argument(const Command* command, const char* name, long otherwise);

/* Notes how a library call ended, after waiting for its request if it has one. True on success. */
int conclude(Command* command, convoke_status status);

/* Makes the collective, send or receive that the verb names, and checks what it gives. */
void communicate(Command* command);

/* Checks that nothing has touched the buffers of failed calls, and frees them. */
void audit_buffers(void);

#endif
