#include "runtime/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace bten::ops {

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kTwoHugePages = size_t{4} << 20;  // so that one surely lies inside
  if (bytes < kTwoHugePages) return;
  static const char* const setting = std::getenv("BTEN_HUGE_PAGES");
  static const bool enabled = setting == nullptr || std::string_view(setting) != "0";
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (!enabled) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % page;
  // It is only advice, so a refusal changes nothing.
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#endif
}

}  // namespace bten::ops
