#include "scheduler.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "executor.h"
#include "fiber.h"

namespace bten::executor {

Running running;

namespace {

using cuda::kBlockSize;
using cuda::kWarpSize;
using cuda::kWarpsPerBlock;

enum class State { New, AtWarpOp, AtBarrier, Done };

struct Thread {
  State state;
  WarpOp op;
  Fiber* fiber;
};

std::array<Thread, kBlockSize> threads;
std::array<Fiber, kBlockSize> fibers;
// A thread that ends without waiting leaves its fiber to the next.
int fibers_in_use;
std::array<uint32_t, kWarpSize> offered, delivered;

void (*kernel)(const void*);
const void* kernel_parameters;
const char* kernel_name;
std::exception_ptr failure;
std::minstd_rand order;

std::string demangled(const char* name) {
  char* text = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
  std::string copy = text != nullptr ? text : name;
  std::free(text);
  return copy;
}

void wait_in(State state) {
  Thread& thread = threads[running.thread];
  thread.state = state;
  thread.fiber->suspend();
}

void run_thread() {
  kernel(kernel_parameters);
  wait_in(State::Done);
}

Violation violation(const char* what) {
  return Violation(std::string(what) + ": thread " + std::to_string(running.thread) +
                   " of block (" + std::to_string(running.block.x) + ", " +
                   std::to_string(running.block.y) + ") in " + kernel_name);
}

// Exceptions cannot cross from a fiber, so it is abandoned and advance() throws for it.
[[noreturn]] void abandon_launch() {
  wait_in(State::Done);
  std::terminate();
}

void advance(int number) {
  Thread& thread = threads[number];
  const bool is_new = thread.state == State::New;
  if (is_new) {
    thread.fiber = &fibers[fibers_in_use++];
    thread.fiber->restart(run_thread);
  }
  running.thread = number;
  thread.fiber->resume();
  if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  if (is_new && thread.state == State::Done) --fibers_in_use;
}

// Visits [0, count), a power of two, from a random start with a random odd step.
template <class Visit>
void in_shuffled_order(int count, const Visit& visit) {
  const auto start = order() >> 8, step = order() >> 8 | 1;
  for (int i = 0; i < count; ++i) visit(static_cast<int>((start + i * step) & (count - 1)));
}

// Until every lane is at a barrier or done.
void run_warp(int warp) {
  const Thread* lanes = &threads[static_cast<size_t>(warp) * kWarpSize];
  while (true) {
    in_shuffled_order(kWarpSize, [&](int lane) { advance(warp * kWarpSize + lane); });
    const auto meets = [](const Thread& lane) { return lane.state == State::AtWarpOp; };
    const auto agrees = [&](const Thread& lane) { return meets(lane) && lane.op == lanes->op; };
    if (std::none_of(lanes, lanes + kWarpSize, meets)) return;
    if (!std::all_of(lanes, lanes + kWarpSize, agrees)) {
      throw violation("a shuffle or vote that not every lane reaches");
    }
    delivered = offered;
  }
}

void run_block() {
  threads.fill({State::New, {}, nullptr});
  fibers_in_use = 0;
  running.block_start = running.phase + 1;
  while (true) {
    ++running.phase;
    in_shuffled_order(kWarpsPerBlock, run_warp);
    const auto done = std::ranges::count(threads, State::Done, &Thread::state);
    if (done == kBlockSize) return;
    if (done != 0) throw violation("a barrier that not every thread reaches");
  }
}

}  // namespace

void run_grid(cuda::Grid grid, const char* name, const void* parameters,
              void (*thread)(const void*)) {
  if (grid.x < 1 || grid.x > INT32_MAX || grid.y < 1 || grid.y > UINT16_MAX) {
    throw Violation(std::string("a grid outside CUDA's limits in ") + name);
  }
  if (work_log) log_work(demangled(name));
  if (!executes) return;
  kernel = thread;
  kernel_parameters = parameters;
  kernel_name = name;
  running.grid = grid;
  std::vector<int64_t> blocks(grid.x * grid.y);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, order);
  for (const int64_t block : blocks) {
    running.block = {block % grid.x, block / grid.x};
    run_block();
  }
}

void seed_order(uint64_t seed) {
  order.seed(seed);
}

void block_barrier() {
  wait_in(State::AtBarrier);
}

const uint32_t* meet_warp(WarpOp op, uint32_t value) {
  threads[running.thread].op = op;
  offered[running.thread % kWarpSize] = value;
  wait_in(State::AtWarpOp);
  return delivered.data();
}

void violate(const char* what) {
  failure = std::make_exception_ptr(violation(what));
  abandon_launch();
}

void assert_on_device(const Fault& fault) {
  failure = std::make_exception_ptr(fault);
  abandon_launch();
}

}  // namespace bten::executor
