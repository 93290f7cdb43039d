/* Reduces seeded random bits, NaNs and subnormals included, with every type and operator. Each rank
 * prints a hash of all that it got: "digest 1a2b3c4d5e6f7081". */
#include <convoke.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Below a vector, across several, and in more than one tile. */
static const size_t kBytes[] = {16, 1008, 300016};
static uint64_t words[300016 / 8];

static uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15);
  return value ^ value >> 29;
}

static void fail(void) {
  fprintf(stderr, "%s\n", convoke_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  convoke_comm* comm = NULL;
  if (convoke_comm_create(NULL, &comm) != CONVOKE_OK) fail();
  uint64_t seed = (uint64_t)(convoke_comm_rank(comm) + 1) << 40;
  uint64_t digest = 0;
  for (convoke_dtype dtype = CONVOKE_INT8; dtype <= CONVOKE_COMPLEX128; ++dtype) {
    for (convoke_op op = CONVOKE_SUM; op <= CONVOKE_BXOR; ++op) {
      for (size_t size = 0; size < (op == CONVOKE_SUM ? 3 : 2); ++size) {
        const size_t bytes = kBytes[size];
        for (size_t i = 0; i < bytes / 8; ++i) words[i] = scramble(scramble(++seed));
        const convoke_status status = convoke_allreduce(
            comm, words, words, bytes / convoke_dtype_size(dtype), dtype, op, NULL);
        if (status == CONVOKE_ERROR_UNSUPPORTED) break;
        if (status != CONVOKE_OK) fail();
        for (size_t i = 0; i < bytes / 8; ++i) digest = scramble(digest + words[i]);
      }
    }
  }
  printf("digest %016" PRIx64 "\n", digest);
  return convoke_comm_destroy(comm) != CONVOKE_OK;
}
