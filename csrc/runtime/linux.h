// Everything that bten asks of Linux alone. On another system each does nothing, or answers no.
#pragma once

#include <cstddef>

namespace bten::linux_only {

// It is only advice, so a refusal changes nothing.
void ask_for_huge_pages(char* start, size_t bytes);

// Gives `to` the pages of `from`, whose addresses stay valid. False if the system cannot.
bool move_pages(char* to, char* from, size_t bytes);

// Whether this process is a fork, with no exec since, of one that has loaded GNU OpenMP.
bool was_forked_from_openmp_user();

}  // namespace bten::linux_only
