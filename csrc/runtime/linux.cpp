#include "runtime/linux.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace bten::linux_only {

#ifdef __linux__

namespace {

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

void ask_for_huge_pages(char* start, size_t bytes) {
  static const char* const setting = std::getenv("BTEN_HUGE_PAGES");
  static const bool enabled = setting == nullptr || std::string_view(setting) != "0";
  if (enabled) madvise(start, bytes, MADV_HUGEPAGE);
}

bool move_pages(char* to, char* from, size_t bytes) {
  constexpr int kDontUnmap = 4;  // since Linux 5.7, and not in every C library's header
  static bool works = true;
  if (!works) return false;
  works = mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | kDontUnmap, to) != MAP_FAILED;
  if (works) return true;
  // A refusal for want of address space can come after `to` has been unmapped.
  void* const again = mmap(to, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (again != to && again != MAP_FAILED) munmap(again, bytes);
  return false;
}

bool was_forked_from_openmp_user() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  constexpr int kFieldsBeforeFlags = 6;  // after the command's name, which may hold anything
  const std::string status = text_of("/proc/self/stat");
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsBeforeFlags; ++i) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0 &&
         text_of("/proc/" + std::to_string(getppid()) + "/maps").find("/libgomp") !=
             std::string::npos;
}

#else

void ask_for_huge_pages(char*, size_t) {}

bool move_pages(char*, char*, size_t) {
  return false;
}

bool was_forked_from_openmp_user() {
  return false;
}

#endif

}  // namespace bten::linux_only
