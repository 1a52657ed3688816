// Runs a grid on the host: one block at a time, and a fiber for each thread that has to wait.
//
// Blocks, warps and lanes run in a shuffled order, and a warp runs as far ahead of the others as
// the barriers let it. Whatever CUDA leaves undefined is a violation, which ends the launch.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/backend.h"
#include "cuda/launch_shape.h"

namespace bten::executor {

struct Running {
  cuda::Grid grid;
  cuda::Grid block;
  int thread;
  uint64_t block_start;  // the first `phase` of this block
  uint64_t phase;        // grows at each barrier and each new block
};
extern Running running;

struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

// Throws Violation, or the Fault of a device-side assert.
void run_grid(cuda::Grid grid, const char* name, const void* parameters,
              void (*thread)(const void*));

// The same seed gives the same order.
void seed_order(uint64_t seed);

// The rest is for the running thread.
void block_barrier();

enum class WarpOp { Shuffle, ShuffleXor, ShuffleUp, Vote, Match };
// Waits for the whole warp, and returns each lane's `value`.
const uint32_t* meet_warp(WarpOp op, uint32_t value);

[[noreturn]] void violate(const char* what);
[[noreturn]] void assert_on_device(const Fault& fault);

}  // namespace bten::executor
