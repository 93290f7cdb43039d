/* Runs a command under a seccomp filter that refuses cross-memory attach, as containers' do.
 *
 *   confined PROGRAM [ARGUMENT...] */
#include <errno.h>
#include <seccomp.h>
#include <sys/uio.h>
#include <unistd.h>

#include "checks.h"

int main(int argc, char** argv) {
  require(argc > 1, "usage: confined PROGRAM [ARGUMENT...]");
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  require(
      filter != NULL &&
          seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_readv), 0) == 0 &&
          seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_writev), 0) == 0 &&
          seccomp_load(filter) == 0,
      "cannot install a seccomp filter");
  require(process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM,
          "the filter lets process_vm_readv through");
  execvp(argv[1], argv + 1);
  perror(argv[1]);
  return EXIT_FAILURE;
}
