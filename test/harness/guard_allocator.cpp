// A CPU allocator for torch that puts each block against a page that cannot be touched.
#include <c10/core/Allocator.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

c10::Allocator* const kTorchsAllocator = c10::GetAllocator(c10::kCPU);

struct Mapping {
  char* start;
  size_t bytes;
};

void unmap(void* context) {
  const auto* mapping = static_cast<Mapping*>(context);
  munmap(mapping->start, mapping->bytes);
  delete mapping;
}

struct GuardAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t usable = (bytes + page - 1) / page * page, whole = usable + 2 * page;
    void* start = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "cannot map ", whole, " bytes");
    char* first = static_cast<char*>(start) + page;
    TORCH_CHECK(mprotect(first, usable, PROT_READ | PROT_WRITE) == 0, "cannot open the mapping");
    return {first + (guards_end ? usable - bytes : 0), new Mapping{first - page, whole}, unmap,
            c10::kCPU};
  }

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
