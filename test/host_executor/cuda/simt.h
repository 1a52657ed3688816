// Stands in for csrc/cuda/simt.h, which says what each name means.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <typeinfo>
#include <utility>

#include "access.h"
#include "core/narrow_float.h"
#include "cuda/runtime.h"
#include "scheduler.h"

#define BTEN_DEVICE inline
#define BTEN_DEVICE_CALL inline
#define BTEN_SHARED static

namespace bten::cuda {

template <class Kernel>
void launch(Grid grid, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= kMaxParameterBytes && std::is_trivially_copyable_v<Kernel>);
  executor::run_grid(grid, typeid(Kernel).name(), &kernel,
                     [](const void* erased) { (*static_cast<const Kernel*>(erased))(); });
}

inline int thread_index() {
  return executor::running.thread;
}
inline Grid block_index() {
  return executor::running.block;
}
inline Grid grid_size() {
  return executor::running.grid;
}

using executor::block_barrier;

inline uint32_t shuffle(uint32_t value, int lane) {
  return meet_warp(executor::WarpOp::Shuffle, value)[lane % kWarpSize];
}
inline uint32_t shuffle_xor(uint32_t value, int distance) {
  return meet_warp(executor::WarpOp::ShuffleXor, value)[(thread_index() ^ distance) % kWarpSize];
}
inline uint32_t shuffle_up(uint32_t value, int distance) {
  const int lane = thread_index() % kWarpSize;
  return meet_warp(executor::WarpOp::ShuffleUp, value)[lane < distance ? lane : lane - distance];
}
inline bool any_in_warp(bool condition) {
  const uint32_t* votes = meet_warp(executor::WarpOp::Vote, condition);
  return std::count(votes, votes + kWarpSize, 1U) != 0;
}
inline uint32_t lanes_with_same(uint32_t value) {
  const uint32_t* values = meet_warp(executor::WarpOp::Match, value);
  uint32_t lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= uint32_t{values[lane] == value} << lane;
  return lanes;
}

template <class T>
T load(const void* from) {
  check_global(from, sizeof(T), executor::Access::Read);
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}
template <class T>
void store(void* to, T value) {
  check_global(to, sizeof(T), executor::Access::Write);
  std::memcpy(to, &value, sizeof(T));
}

// A fiber is never interrupted, so these are atomic as they stand.
inline uint32_t atomic_exchange(void* to, uint32_t value) {
  const auto old = load<uint32_t>(to);
  store(to, value);
  return old;
}
inline uint32_t atomic_compare_and_swap(void* to, uint32_t expected, uint32_t value) {
  const auto old = load<uint32_t>(to);
  return atomic_exchange(to, old == expected ? value : old);
}
inline uint32_t atomic_add(void* to, uint32_t value) {
  return atomic_exchange(to, load<uint32_t>(to) + value);
}
inline void atomic_add(void* to, uint64_t value) {
  store(to, load<uint64_t>(to) + value);
}

template <class I>
void atomic_max(void* to, I value) {
  store(to, std::max(load<I>(to), value));
}
template <class I>
void atomic_min(void* to, I value) {
  store(to, std::min(load<I>(to), value));
}

template <class T, int Count>
class SharedArray {
 public:
  T get(int i) const { return item(i, executor::Access::Read); }
  void set(int i, T value) { item(i, executor::Access::Write) = value; }

  T atomic_add(int i, T value) {
    T& old = item(i, executor::Access::Atomic);
    return std::exchange(old, old + value);
  }
  T compare_and_swap(int i, T expected, T value) {
    T& old = item(i, executor::Access::Atomic);
    return std::exchange(old, old == expected ? value : old);
  }

 private:
  T& item(int i, executor::Access access) const {
    if (i < 0 || i >= Count) executor::violate("an access past the end of shared memory");
    history_[i].record(access);
    return items_[i];
  }

  mutable T items_[Count];
  mutable executor::SharedHistory history_[Count];
};

inline void fail(const Fault& fault) {
  executor::assert_on_device(fault);
}

inline int count_ones(uint32_t bits) {
  return std::popcount(bits);
}
inline int lowest_one(uint32_t bits) {
  return std::countr_zero(bits);
}
inline uint32_t high_product(uint32_t a, uint32_t b) {
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
}
inline uint64_t high_product(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>(__uint128_t{a} * b >> 64);
}

// Out of line, because hundreds of unrolled copies would dominate the build.
float from_float16(Float16 stored);
Float16 to_float16(float value);
BFloat16 to_bfloat16(float value);

// Of the hardware's errors only the largest is modelled: it rounds an angle to float32 turns.
inline float approximate_exp(float x) {
  return std::exp(x);
}
inline float approximate_log(float x) {
  return std::log(x);
}
inline float approximate_tan(float x) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const float turns = x * static_cast<float>(1 / kTurn);
  return static_cast<float>(std::tan(std::remainder(turns, 1.F) * kTurn));
}
inline float approximate_quotient(float a, float b) {
  return a / b;
}

}  // namespace bten::cuda
