#include "runtime/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "runtime/linux.h"

namespace bten::ops {

namespace {

size_t page_bytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

void advise_huge_pages(void* data, size_t bytes) {
  constexpr size_t kAlwaysMapped = size_t{32} << 20;
  if (bytes < kAlwaysMapped) return;
  const size_t page = page_bytes(), skipped = -reinterpret_cast<uintptr_t>(data) % page;
  linux_only::ask_for_huge_pages(static_cast<char*>(data) + skipped,
                                 (bytes - skipped) / page * page);
}

char* map_pages(size_t bytes) {
  void* const mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* const start = static_cast<char*>(mapped) + skipped;
  if (skipped != 0) munmap(mapped, skipped);
  munmap(start + bytes, kHugePage - skipped);
  linux_only::ask_for_huge_pages(start, bytes);
  return start;
}

void unmap_pages(char* start, size_t bytes) {
  munmap(start, bytes);
}

void discard_pages(char* start, size_t bytes) {
  madvise(start, bytes, MADV_DONTNEED);
}

}  // namespace bten::ops
