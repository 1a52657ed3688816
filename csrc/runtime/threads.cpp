#include "runtime/threads.h"

#include <ATen/Parallel.h>

#include "runtime/fork.h"

namespace bten::cpu {

int available_threads() {
  return may_have_dead_pool() || at::in_parallel_region() ? 1 : at::get_num_threads();
}

void run_tasks(int count, void (*task)(const void*, int), const void* state) {
  if (count == 1) return task(state, 0);
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) task(state, static_cast<int>(number));
  });
}

}  // namespace bten::cpu
