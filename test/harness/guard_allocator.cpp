// A CPU allocator for torch that puts each block against a page that cannot be touched.
#include <c10/core/Allocator.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

c10::Allocator* const kTorchsAllocator = c10::GetAllocator(c10::kCPU);

const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));

// A mapping is a page that holds its length, a guard, the block's pages and another guard. oneDNN
// needs a block to be freed by its address alone.
void unmap(void* block) {
  char* start = static_cast<char*>(block) - reinterpret_cast<uintptr_t>(block) % kPage - 2 * kPage;
  munmap(start, *reinterpret_cast<size_t*>(start));
}

struct GuardAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    const size_t usable = (bytes + kPage - 1) / kPage * kPage, whole = usable + 3 * kPage;
    void* start = mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "cannot map ", whole, " bytes");
    *static_cast<size_t*>(start) = whole;
    char* first = static_cast<char*>(start) + 2 * kPage;
    for (char* guard : {first - kPage, first + usable}) {
      TORCH_CHECK(mprotect(guard, kPage, PROT_NONE) == 0, "cannot close a guard page");
    }
    char* block = first + (guards_end ? usable - bytes : 0);
    return {block, block, unmap, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return unmap; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool guards_end = false;
};

}  // namespace

extern "C" void start_guarding(bool guards_end) {
  static auto& allocator = *new GuardAllocator;
  allocator.guards_end = guards_end;
  c10::SetAllocator(c10::kCPU, &allocator);
}

extern "C" void stop_guarding() {
  c10::SetAllocator(c10::kCPU, kTorchsAllocator);
}
