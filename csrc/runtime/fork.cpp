// A child inherits the pool of the thread that forked, but none of its threads. bten starts that
// pool for calls that aten runs serially, so it ends the pool before every fork. Parent and child
// each start a new one when they next need it, for aten's kernels as well.
#include "runtime/fork.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace bten::cpu {

namespace {

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// For a process that loads bten only after it was forked, when nothing here could end the pool.
bool was_forked_from_openmp_user() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  constexpr int kFieldsBeforeFlags = 6;  // after the command's name, which may hold anything
  const std::string status = text_of("/proc/self/stat");
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsBeforeFlags; ++i) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0 &&
         text_of("/proc/" + std::to_string(getppid()) + "/maps").find("/libgomp") !=
             std::string::npos;
}

bool has_dead_pool = was_forked_from_openmp_user();
thread_local bool pool_was_ended = false;

// This fails inside a parallel region.
void end_pool() {
  pool_was_ended = !has_dead_pool && omp_pause_resource_all(omp_pause_soft) == 0;
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(end_pool, nullptr, [] { has_dead_pool = !pool_was_ended; });

}  // namespace

bool may_have_dead_pool() {
  return has_dead_pool;
}

}  // namespace bten::cpu
