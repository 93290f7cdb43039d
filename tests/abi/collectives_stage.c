/* Fills buffers with patterns, makes calls end, and checks what they left. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"

/* An odd guard leaves buffers with no more than their element's alignment. */
enum { kGuardElements = 67, kGuardByte = 0xa5, kWindowElements = 4096 };

static const uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

static unsigned char* memory;
static unsigned char* gpu_twin; /* if set, calls use this, and `memory` is its copy */
static size_t capacity;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

uint32_t draw(const Trial* trial, int first, int second) {
  uint64_t bits = (uint64_t)trial->seed << 32 | (uint64_t)first << 16 | (uint64_t)second;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * kGoldenRatio;
  return (uint32_t)(bits >> 32);
}

void fail(const Trial* trial, const char* format, ...) {
  fprintf(stderr, "rank %d of %d failed in %s (%zu %s, root %d, %s, %s, seed %u): ", trial->rank,
          trial->size, trial->name, trial->count, trial->dtype == CONVOKE_INT8 ? "int8" : "int32",
          trial->root, trial->in_place ? "in place" : "out of place",
          trial->asynchronous ? "asynchronous" : "blocking", (unsigned)trial->seed);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(EXIT_FAILURE);
}

convoke_options call_options(bool asynchronous, convoke_request** request) {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  *request = NULL;
  if (asynchronous) options.request = request;
  return options;
}

void complete(const Trial* trial, convoke_status status, convoke_request** request) {
  if (status == CONVOKE_OK && request != NULL && *request != NULL) {
    status = convoke_request_wait(*request, CONVOKE_NO_TIMEOUT);
    convoke_request_free(*request);
    *request = NULL;
  }
  if (status != CONVOKE_OK) {
    fail(trial, "%s: %s", convoke_status_name(status), convoke_last_error());
  }
}

Pattern input_of(const Trial* trial, int rank, int block) {
  const uint32_t bits = draw(trial, rank, block);
  const Pattern pattern = {bits | 1, bits >> 8, (uint64_t)block << 40};
  return pattern;
}

Pattern sum_of(const Trial* trial, int ranks, int block) {
  Pattern sum = input_of(trial, 0, block);
  for (int rank = 1; rank < ranks; ++rank) {
    const Pattern term = input_of(trial, rank, block);
    sum.weight += term.weight;
    sum.bias += term.bias;
  }
  return sum;
}

static uint32_t element(Pattern pattern, size_t index) {
  return pattern.weight * (uint32_t)((pattern.first + index) * kGoldenRatio >> 32) + pattern.bias;
}

/* Writes the part of `span` that shows in a window onto elements `start` to `end` of the stage. */
static void paint(void* window, size_t start, size_t end, Span span, convoke_dtype dtype) {
  const size_t from = larger(start, span.start);
  const size_t to = smaller(end, span.start + span.count);
  if (dtype == CONVOKE_INT8) {
    for (size_t i = from; i < to; ++i) {
      ((uint8_t*)window)[i - start] = (uint8_t)element(span.pattern, i - span.start);
    }
  } else {
    for (size_t i = from; i < to; ++i) {
      ((uint32_t*)window)[i - start] = element(span.pattern, i - span.start);
    }
  }
}

void stage_open(Stage* stage, const Trial* trial, size_t send_count, size_t recv_count,
                size_t own_block) {
  stage->trial = trial;
  stage->span_count = 0;
  stage->options = call_options(trial->asynchronous, &stage->request);
  gpu_order(stage);
  stage->send_start = stage->recv_start = kGuardElements;
  if (!trial->in_place) {
    stage->recv_start += send_count + kGuardElements;
  } else if (send_count < recv_count) {
    stage->send_start += own_block;
  } else if (recv_count < send_count) {
    stage->recv_start += own_block;
  }
  stage->extent =
      larger(stage->send_start + send_count, stage->recv_start + recv_count) + kGuardElements;

  const size_t width = convoke_dtype_size(trial->dtype);
  if (stage->extent * width > capacity) {
    stage_release();
    capacity = stage->extent * width;
    memory = malloc(capacity);
    if (memory == NULL) fail(trial, "cannot allocate %zu bytes", capacity);
    if (gpu_memory() != CONVOKE_MEMORY_HOST) {
      void* twin;
      complete(trial, convoke_buffer_allocate(gpu_memory(), capacity, &twin), NULL);
      gpu_twin = twin;
    }
  }
  memset(memory, kGuardByte, stage->extent * width);
  if (gpu_twin != NULL) gpu_copy(trial, gpu_twin, memory, stage->extent * width);
  unsigned char* base = gpu_twin != NULL ? gpu_twin : memory;
  stage->send = send_count > 0 ? base + stage->send_start * width : NULL;
  stage->recv = recv_count > 0 ? base + stage->recv_start * width : NULL;
}

void stage_give(Stage* stage, size_t offset, size_t count, Pattern pattern) {
  const Span span = {stage->send_start + offset, count, pattern};
  stage->spans[stage->span_count++] = span;
  paint(memory, 0, stage->extent, span, stage->trial->dtype);
  if (gpu_twin == NULL) return;
  const size_t width = convoke_dtype_size(stage->trial->dtype);
  gpu_copy(stage->trial, gpu_twin + span.start * width, memory + span.start * width, count * width);
}

void stage_want(Stage* stage, size_t offset, size_t count, Pattern pattern) {
  const Span span = {stage->recv_start + offset, count, pattern};
  stage->spans[stage->span_count++] = span;
}

static void verify_window(const Stage* stage, size_t start, size_t end) {
  const size_t width = convoke_dtype_size(stage->trial->dtype);
  uint32_t window[kWindowElements];
  memset(window, kGuardByte, (end - start) * width);
  for (int i = 0; i < stage->span_count; ++i) {
    paint(window, start, end, stage->spans[i], stage->trial->dtype);
  }
  const unsigned char* wanted = (const unsigned char*)window;
  const unsigned char* found = memory + start * width;
  if (memcmp(found, wanted, (end - start) * width) == 0) return;

  size_t byte = 0;
  while (found[byte] == wanted[byte]) ++byte;
  fail(stage->trial, "element %zu has byte %#x for %#x, where send starts at %zu and recv at %zu",
       start + byte / width, found[byte], wanted[byte], stage->send_start, stage->recv_start);
}

void stage_finish(Stage* stage, convoke_status status) {
  /* After a call on a stream, only the stream's order makes the copy right. */
  const Trial* trial = stage->trial;
  if (!gpu_hold_stream(stage, status)) complete(trial, status, &stage->request);
  if (gpu_twin != NULL) {
    gpu_copy(trial, memory, gpu_twin, stage->extent * convoke_dtype_size(trial->dtype));
  }
  complete(trial, status, &stage->request);
  gpu_note_paths(trial);
  for (size_t start = 0; start < stage->extent; start += kWindowElements) {
    verify_window(stage, start, smaller(start + kWindowElements, stage->extent));
  }
}

void stage_release(void) {
  free(memory);
  convoke_buffer_free(gpu_twin);
  memory = gpu_twin = NULL;
  capacity = 0;
}
