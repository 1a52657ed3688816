#include "cuda/backend.h"

#include "cuda/entries.h"

namespace bten::cuda {

const Backend& backend() {
  static constexpr Backend kBackend{.device = DeviceKind::Cuda,
                                    BTEN_FOR_EACH_ENTRY(BTEN_TABLE_ENTRY)};
  return kBackend;
}

}  // namespace bten::cuda
