#include "runtime/threads.h"

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <thread>

#include "runtime/fork.h"
#include "runtime/rehearsal.h"

namespace bten::cpu {

namespace {

struct Tasks {
  void (*task)(const void*, int);
  const void* state;
  std::atomic_flag has_failed;
  std::exception_ptr error;  // the first, which torch would turn into a status

  static void run(int64_t begin, int64_t end, void* self) {
    auto& tasks = *static_cast<Tasks*>(self);
    try {
      for (int64_t number = begin; number < end; ++number)
        tasks.task(tasks.state, static_cast<int>(number));
    } catch (...) {
      if (!tasks.has_failed.test_and_set()) tasks.error = std::current_exception();
    }
  }
};

}  // namespace

int available_threads() {
  if (const Rehearsal* rehearsal = Rehearsal::current()) return rehearsal->available_threads();
  return may_have_dead_pool() || at::in_parallel_region() ? 1 : at::get_num_threads();
}

void run_tasks(int count, void (*task)(const void*, int), const void* state) {
  if (count == 1) return task(state, 0);
  if (Rehearsal* rehearsal = Rehearsal::current()) {
    return rehearsal->run(count, count, [&](int thread, int64_t) { task(state, thread); });
  }
  // at::parallel_for would bring the compiler's OpenMP runtime, which need not be torch's.
  Tasks tasks{task, state};
  torch_parallel_for(0, count, 1, Tasks::run, &tasks);
  if (tasks.error) std::rethrow_exception(tasks.error);
}

void run_queue(int64_t count, int threads, void (*task)(const void*, int, int64_t),
               const void* state) {
  if (Rehearsal* rehearsal = Rehearsal::current(); rehearsal != nullptr && threads > 1) {
    return rehearsal->run(count, threads,
                          [&](int thread, int64_t number) { task(state, thread, number); });
  }
  std::atomic<int64_t> next = 0;
  parallel_tasks(threads, [&](int thread) {
    for (int64_t number = next++; number < count; number = next++) task(state, thread, number);
  });
}

void wait_for(const std::atomic<int64_t>& counter, int64_t value) {
  constexpr int kPatience = 4096;
  for (int tries = 0; counter.load(std::memory_order_acquire) != value; ++tries) {
    if (tries < kPatience) continue;
    std::this_thread::yield();
    tries = 0;
  }
}

}  // namespace bten::cpu
