// A child inherits the pool of the thread that forked, but none of its threads. bten starts that
// pool for calls that aten runs serially, so it ends the pool before every fork. Parent and child
// each start a new one when they next need it, for aten's kernels as well.
#include "runtime/fork.h"

#include <dlfcn.h>
#include <pthread.h>

#include "runtime/linux.h"

namespace bten::cpu {

namespace {

// A process may load bten only after it was forked, when nothing here could end the pool.
bool has_dead_pool = linux_only::was_forked_from_openmp_user();
thread_local bool pool_was_ended = false;

// bten links no OpenMP runtime, so this is that of torch's.
const auto pause_openmp =
    reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));

// This fails inside a parallel region.
void end_pool() {
  constexpr int kSoftly = 1;
  pool_was_ended = !has_dead_pool && pause_openmp != nullptr && pause_openmp(kSoftly) == 0;
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(end_pool, nullptr, [] { has_dead_pool = !pool_was_ended; });

}  // namespace

bool may_have_dead_pool() {
  return has_dead_pool;
}

}  // namespace bten::cpu
