#include "cpu/threads.h"

#include <ATen/Parallel.h>
#include <pthread.h>

namespace bten::cpu {

namespace {

// OpenMP's threads do not survive a fork, and a child that waits for them hangs.
bool is_forked = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

}  // namespace

int available_threads() {
  return is_forked || at::in_parallel_region() ? 1 : at::get_num_threads();
}

void run_tasks(int count, void (*task)(const void*, int), const void* state) {
  if (count == 1) return task(state, 0);
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) task(state, static_cast<int>(number));
  });
}

}  // namespace bten::cpu
