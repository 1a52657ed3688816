#include "cuda/upload.h"

#include <cstring>

#include "cuda/grid.h"

namespace bten::cuda {
namespace {

struct Upload {
  static constexpr int64_t kCapacity = 1024;
  char* to;
  int64_t count;
  char bytes[kCapacity];

  BTEN_DEVICE void operator()() const {
    for_each_position(count, [&](int64_t i) { store(to + i, bytes[i]); });
  }
};

}  // namespace

char* upload(const void* from, int64_t bytes, Context& context) {
  char* to = context.scratch(bytes);
  for (int64_t done = 0; done < bytes; done += Upload::kCapacity) {
    Upload kernel{to + done, std::min(bytes - done, Upload::kCapacity), {}};
    std::memcpy(kernel.bytes, static_cast<const char*>(from) + done, kernel.count);
    launch(grid_for(kernel.count), kernel);
  }
  return to;
}

}  // namespace bten::cuda
