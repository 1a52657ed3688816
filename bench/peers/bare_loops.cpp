// The least that a processor must do to move bytes: no checks, no strides, no dispatch.
#include <sys/mman.h>

#include <cstdint>
#include <cstring>

namespace {

template <class Move>
void for_each_entry(int64_t count, int threads, const Move& move) {
#pragma omp parallel for num_threads(threads)
  for (int64_t i = 0; i < count; ++i) move(i);
}

// `Bytes` is zero if only `bytes` knows.
template <int Bytes>
void move_rows(char* table, char* data, const int64_t* rows, int64_t count, int64_t bytes,
               bool writes, int threads) {
  const int64_t size = Bytes != 0 ? Bytes : bytes;
  if (writes) {
    for_each_entry(count, threads,
                   [=](int64_t i) { std::memcpy(table + rows[i] * size, data + i * size, size); });
  } else {
    for_each_entry(count, threads,
                   [=](int64_t i) { std::memcpy(data + i * size, table + rows[i] * size, size); });
  }
}

}  // namespace

extern "C" void advise_huge_pages(char* data, int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kHugePage);
  if (bytes >= 2 * kHugePage) madvise(data + skipped, bytes - skipped, MADV_HUGEPAGE);
}

extern "C" void copy(char* to, const char* from, int64_t bytes, int threads) {
  const int64_t share = bytes / threads;
  for_each_entry(threads, threads,
                 [=](int64_t i) { std::memcpy(to + i * share, from + i * share, share); });
}

extern "C" void random_access(char* table, char* data, const int64_t* rows, int64_t count,
                              int64_t bytes, bool writes, int threads) {
  const auto loop = bytes == 1   ? move_rows<1>
                    : bytes == 2 ? move_rows<2>
                    : bytes == 4 ? move_rows<4>
                    : bytes == 8 ? move_rows<8>
                                 : move_rows<0>;
  loop(table, data, rows, count, bytes, writes, threads);
}
