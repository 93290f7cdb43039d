/* Sums one number from each rank. Run it with: convoke run -n 4 -- ./allreduce */
#include <convoke.h>
#include <stdio.h>

int main(void) {
  convoke_comm* comm = NULL;
  convoke_status status = convoke_comm_create(NULL, &comm);
  float value = (float)convoke_comm_rank(comm) + 1;
  if (status == CONVOKE_OK) {
    status = convoke_allreduce(comm, &value, &value, 1, CONVOKE_FLOAT32, CONVOKE_SUM, NULL);
  }
  if (status == CONVOKE_OK) {
    printf("rank %d has %g\n", convoke_comm_rank(comm), value);
  } else {
    fprintf(stderr, "%s\n", convoke_last_error());
  }
  convoke_comm_destroy(comm);
  return status != CONVOKE_OK;
}
