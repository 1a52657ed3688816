#include "runtime/pool.h"

#include "runtime/linux.h"

#include <algorithm>
#include <span>
#include <utility>

namespace bten::ops {

namespace {

constexpr size_t kSmallestSegment = size_t{64} << 20, kBlockAlignment = 64;
// A moved chunk is a mapping of its own, and Linux allows a process 65,530.
constexpr size_t kMostMovableChunks = 16384;

constexpr size_t in_whole(size_t unit, size_t bytes) {
  return (bytes + unit - 1) / unit * unit;
}

// The numbers of the first chunk that a block lies in, and of the one after its last.
std::pair<size_t, size_t> chunks_under(const char* segment, const char* block, size_t bytes) {
  const auto offset = static_cast<size_t>(block - segment);
  return {offset / kHugePage, in_whole(kHugePage, offset + bytes) / kHugePage};
}

}  // namespace

void Pool::Tally::add(int64_t amount) {
  current += amount;
  peak = std::max(peak, current);
  (amount > 0 ? allocated : freed) += std::abs(amount);
}

char* Pool::allocate(size_t bytes) {
  if (bytes > PTRDIFF_MAX / 2) return nullptr;
  bytes = in_whole(kBlockAlignment, bytes);
  auto best = gaps_by_size_.lower_bound({bytes, nullptr});
  if (best == gaps_by_size_.end()) {
    if (!add_segment(std::max(bytes, kSmallestSegment)) && !add_segment(bytes)) return nullptr;
    best = gaps_by_size_.lower_bound({bytes, nullptr});
  }
  const auto [room, block] = *best;
  remove_gap(block);
  if (room > bytes) add_gap(block + bytes, room - bytes);
  blocks_.emplace(block, bytes);
  claim_chunks(block, bytes);
  statistics_.blocks.add(1);
  statistics_.block_bytes.add(static_cast<int64_t>(bytes));
  return block;
}

void Pool::free(char* block) {
  const size_t bytes = blocks_.extract(block).mapped();
  statistics_.blocks.add(-1);
  statistics_.block_bytes.add(-static_cast<int64_t>(bytes));

  auto& [base, segment] = *segment_of(block);
  const Clock::time_point now = Clock::now();
  for (auto [c, end] = chunks_under(base, block, bytes); c < end; ++c) {
    Chunk& chunk = segment.chunks[c];
    if (--chunk.users == 0) chunk.place = idle_.insert(idle_.end(), {base + c * kHugePage, now});
  }

  // Gaps merge, but never across the end of a segment.
  char *start = block, *end = block + bytes;
  if (const auto next = gaps_.find(end);
      next != gaps_.end() && end != base + segment.chunks.size() * kHugePage) {
    const size_t more = next->second;
    remove_gap(std::exchange(end, end + more));
  }
  if (const auto later = gaps_.lower_bound(start); later != gaps_.begin() && start != base) {
    const auto [before, size] = *std::prev(later);
    if (before + size == start) remove_gap(start = before);
  }
  add_gap(start, end - start);
}

void Pool::release(Clock::time_point moment, size_t cap) {
  while (!idle_.empty() && (idle_.front().since <= moment || idle_bytes() > cap)) {
    give_up_oldest_chunk(nullptr);
  }
}

bool Pool::add_segment(size_t bytes) {
  bytes = in_whole(kHugePage, bytes);
  char* base = map_pages(bytes);
  if (base == nullptr) return false;
  segments_[base].chunks.resize(bytes / kHugePage);
  mapped_chunks_ += bytes / kHugePage;
  statistics_.segments.add(1);
  add_gap(base, bytes);
  return true;
}

void Pool::add_gap(char* start, size_t bytes) {
  gaps_.emplace(start, bytes);
  gaps_by_size_.emplace(bytes, start);
}

void Pool::remove_gap(char* start) {
  gaps_by_size_.erase({gaps_.extract(start).mapped(), start});
}

void Pool::claim_chunks(char* block, size_t bytes) {
  auto& [base, segment] = *segment_of(block);
  const auto [first, end] = chunks_under(base, block, bytes);
  // All are claimed first, so that none gives its pages to another.
  for (Chunk& chunk : std::span(segment.chunks).subspan(first, end - first)) {
    if (chunk.users++ == 0 && chunk.has_pages) idle_.erase(chunk.place);
  }
  for (size_t c = first; c < end; ++c) {
    if (std::exchange(segment.chunks[c].has_pages, true)) continue;
    ++segment.held;
    if (idle_.empty()) {
      statistics_.held_bytes.add(kHugePage);
    } else {
      give_up_oldest_chunk(base + c * kHugePage);
    }
  }
}

void Pool::give_up_oldest_chunk(char* heir) {
  char* const address = idle_.front().address;
  idle_.pop_front();
  const bool may_move = heir != nullptr && mapped_chunks_ <= kMostMovableChunks;
  if (!may_move || !linux_only::move_pages(heir, address, kHugePage))
    discard_pages(address, kHugePage);
  if (heir == nullptr) statistics_.held_bytes.add(-int64_t{kHugePage});

  const auto owner = segment_of(address);
  auto& [base, segment] = *owner;
  segment.chunks[(address - base) / kHugePage].has_pages = false;
  if (--segment.held > 0) return;
  remove_gap(base);
  unmap_pages(base, segment.chunks.size() * kHugePage);
  mapped_chunks_ -= segment.chunks.size();
  statistics_.segments.add(-1);
  segments_.erase(owner);
}

}  // namespace bten::ops
