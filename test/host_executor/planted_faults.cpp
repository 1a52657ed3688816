// One small kernel, and the mistakes that the executor must catch in it.
#include <array>
#include <numeric>
#include <string_view>

#include "cuda/block.h"
#include "executor.h"

namespace bten::cuda {
namespace {

// Reverses a block's worth of numbers, by way of a shuffle and shared memory.
struct Reverse {
  std::string_view fault;
  int32_t* numbers;

  BTEN_DEVICE void operator()() const {
    BTEN_SHARED SharedArray<int32_t, kBlockSize> staged;
    const int thread = thread_index(), opposite = kBlockSize - 1 - thread;
    const auto planted = [&](std::string_view name) { return fault == name && thread == 77; };

    int32_t number = load<int32_t>(numbers + (planted("read past the end") ? kBlockSize : thread));
    if (!planted("lane skips a shuffle")) number = exchange(number, 1);
    if (!planted("shared element unwritten")) staged.set(thread ^ 1, number);
    if (planted("thread returns early")) return;
    if (fault != "missing barrier") block_barrier();

    number = staged.get(planted("shared index past the end") ? kBlockSize : opposite);
    if (fault == "missing second barrier") staged.set(thread ^ 1, 0);
    char* to =
        reinterpret_cast<char*>(numbers + (planted("write past the end") ? kBlockSize : thread));
    store(to + (planted("misaligned write") ? 1 : 0), number);
  }
};

}  // namespace

// Returns the executor's complaint, or else whether the numbers came out reversed.
BTEN_EXECUTOR_API const char* executor_run_planted(const char* fault) {
  static std::string outcome;
  std::array<int32_t, kBlockSize> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  executor::forget_ranges();
  executor::allow_range(numbers.data(), sizeof(numbers), true);
  try {
    const Reverse kernel{fault, numbers.data()};
    launch({kernel.fault == "empty grid" ? 0 : 1}, kernel);
    outcome = std::is_sorted(numbers.rbegin(), numbers.rend()) ? "reversed" : "wrong";
  } catch (const executor::Violation& violation) {
    outcome = violation.what();
  }
  return outcome.c_str();
}

}  // namespace bten::cuda
