#pragma once

#include <cstddef>

namespace bten::ops {

// Asks Linux to back a large new buffer with huge pages, unless BTEN_HUGE_PAGES is 0. For a buffer
// that is about to be written whole, that replaces 512 page faults with one.
void advise_huge_pages(void* data, size_t bytes);

}  // namespace bten::ops
