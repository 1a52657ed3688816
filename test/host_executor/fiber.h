// Stacks that can be suspended, switched without a system call.
#pragma once

#include <cstddef>
#include <memory>

namespace bten::executor {

class Fiber {
 public:
  // The next resume() calls `body`, which must never return. Whatever was suspended is dropped.
  void restart(void (*body)());
  // Runs the fiber until it calls suspend().
  void resume();
  void suspend();

 private:
  static constexpr size_t kStackBytes = 64 * 1024 + 64;  // the odd line spreads cache sets

  std::unique_ptr<char[]> stack_{new char[kStackBytes]};
  void* own_ = nullptr;
  void* caller_ = nullptr;
};

}  // namespace bten::executor
