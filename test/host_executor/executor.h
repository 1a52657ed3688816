// The executor's settings and counters. __init__.py reaches them through the C functions.
#pragma once

#include <optional>
#include <string>

#include "cuda/tuning.h"

#define BTEN_EXECUTOR_API extern "C" __attribute__((visibility("default")))

namespace bten::executor {

// Fresh scratch is full of it: a huge float, and an index or a count far out of range.
inline constexpr int kPoison = 0x7b;

inline cuda::Tuning tuning;
inline int64_t waits = 0;

// While there is a log, it gets a line for each stream operation and each block of scratch.
inline std::optional<std::string> work_log;
inline bool executes = true;

inline void log_work(const std::string& line) {
  if (work_log) *work_log += line + '\n';
}

}  // namespace bten::executor
