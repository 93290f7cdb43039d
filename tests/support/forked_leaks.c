/* LeakSanitizer cannot see the threads that a fork left behind, so in a child it would call all
 * that only they point to a leak. The process that was started is checked in full. */
#include <sys/types.h>
#include <unistd.h>

static pid_t started;

__attribute__((constructor)) static void note_process(void) { started = getpid(); }

/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) {
  return getpid() != started;
}
