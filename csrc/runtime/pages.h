// What bten asks of the system's virtual memory.
#pragma once

#include <cstddef>

namespace bten::ops {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Asks for huge pages under a block that is large enough for malloc to have mapped it by itself.
// Advice about a smaller one would stay with malloc's heap, and swell it.
void advise_huge_pages(void* data, size_t bytes);

// These take whole huge pages. The first gives null if the system refuses.
char* map_pages(size_t bytes);
void unmap_pages(char* start, size_t bytes);
// The addresses stay valid.
void discard_pages(char* start, size_t bytes);

}  // namespace bten::ops
