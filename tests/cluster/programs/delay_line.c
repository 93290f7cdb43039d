/* One direction of a long cable, for kernels without netem:
 *
 *   delay_line FROM TO MICROSECONDS
 *
 * It prints "ready", and sends every frame that arrives on one interface out of the other that much
 * later, in order. It does not limit the rate. TCP's 64 KiB offloaded frames pass whole, which
 * keeps its CPU time low. Packet sockets, unlike TAP devices, need only a user namespace. */
#include <arpa/inet.h>
#include <err.h>
#include <limits.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

enum { LARGEST_FRAME = 65536 + 256, READS_PER_TURN = 32, BILLION = 1000000000 };

struct frame {
  struct frame* next;
  int64_t due;
  size_t size;
  char bytes[];
};

struct queue {
  struct frame* oldest;
  struct frame* newest;
};

static int64_t nanoseconds(struct timespec time) {
  return (int64_t)time.tv_sec * BILLION + time.tv_nsec;
}

/* The clock that the kernel stamps frames with. */
static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return nanoseconds(time);
}

static void set_option(int fd, int level, int name, int value) {
  if (setsockopt(fd, level, name, &value, sizeof value) != 0) err(1, "cannot set option %d", name);
}

/* The socket receives the frames of `protocol`, or none if that is 0. */
static int open_interface(const char* name, int protocol) {
  const int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0);
  if (fd < 0) err(1, "cannot open a packet socket");
  set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1);
  set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
  set_option(fd, SOL_SOCKET, SO_RCVBUF, INT_MAX); /* as much as the kernel allows */
  set_option(fd, SOL_SOCKET, SO_SNDBUF, INT_MAX);
  const struct sockaddr_ll address = {
      .sll_family = AF_PACKET,
      .sll_protocol = htons(protocol),
      .sll_ifindex = (int)if_nametoindex(name),
  };
  if (address.sll_ifindex == 0 || bind(fd, (const struct sockaddr*)&address, sizeof address) != 0) {
    err(1, "cannot bind to %s", name);
  }
  return fd;
}

/* Returns the next frame, if one has arrived. Its delay counts from its arrival, so that waiting
 * for a core to read it adds nothing. */
static struct frame* receive(int fd, int64_t delay) {
  static char bytes[LARGEST_FRAME];
  long control[CMSG_SPACE(sizeof(struct timespec)) / sizeof(long)];
  struct msghdr message = {
      .msg_iov = &(struct iovec){bytes, sizeof bytes},
      .msg_iovlen = 1,
      .msg_control = control,
      .msg_controllen = sizeof control,
  };
  const ssize_t size = recvmsg(fd, &message, 0);
  if (size <= 0) return NULL;
  struct timespec arrival;
  memcpy(&arrival, CMSG_DATA((struct cmsghdr*)control), sizeof arrival);
  struct frame* frame = malloc(sizeof *frame + size);
  if (frame == NULL) err(1, "cannot hold a frame");
  *frame = (struct frame){.due = nanoseconds(arrival) + delay, .size = size};
  memcpy(frame->bytes, bytes, size);
  return frame;
}

static void append(struct queue* queue, struct frame* frame) {
  *(queue->oldest != NULL ? &queue->newest->next : &queue->oldest) = frame;
  queue->newest = frame;
}

/* Returns the nanoseconds until the next frame is due, or a second if there is none. */
static int64_t send_due_frames(struct queue* queue, int fd) {
  while (queue->oldest != NULL) {
    struct frame* frame = queue->oldest;
    const int64_t wait = frame->due - now();
    if (wait > 0) return wait;
    send(fd, frame->bytes, frame->size, 0); /* an interface that is down drops it */
    queue->oldest = frame->next;
    free(frame);
  }
  return BILLION;
}

int main(int argc, char** argv) {
  if (argc != 4) errx(2, "usage: delay_line FROM TO MICROSECONDS");
  const int from = open_interface(argv[1], ETH_P_ALL);
  const int to = open_interface(argv[2], 0);
  const int64_t delay = atoll(argv[3]) * 1000;
  prctl(PR_SET_TIMERSLACK, 1000);
  /* A cable does not wait for a core. Only root may ask; others' frames are late under load. */
  sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
  puts("ready");
  fflush(stdout);

  struct queue queue = {0};
  for (;;) {
    const int64_t wait = send_due_frames(&queue, to);
    const struct timespec timeout = {wait / BILLION, wait % BILLION};
    if (ppoll(&(struct pollfd){.fd = from, .events = POLLIN}, 1, &timeout, NULL) <= 0) continue;
    for (int i = 0; i < READS_PER_TURN; ++i) {
      struct frame* frame = receive(from, delay);
      if (frame == NULL) break;
      append(&queue, frame);
    }
  }
}
