#include "cpu/shape/tile_copier.h"

#include "cpu/shape/moves.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kCellsWorthAShuffle = 256;
constexpr int64_t kFewColumns = 16, kColumnsWorthALoop = 4;

// The side of the square that is transposed in registers.
constexpr int transposed_side(int64_t cell) {
  return static_cast<int>(std::min<int64_t>(32, kVectorBytes / cell));
}

template <class V, int Side>
BTEN_INLINE void transpose_square(char* to, int64_t to_step, const char* from, int64_t from_step) {
  V lines[Side], zipped[Side];
  BTEN_UNROLL
  for (int i = 0; i < Side; ++i) lines[i] = load<V>(from + i * from_step);
  BTEN_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    BTEN_UNROLL
    for (int i = 0; i < Side / 2; ++i) {
      zipped[2 * i] = zip<0>(lines[i], lines[i + Side / 2]);
      zipped[2 * i + 1] = zip<1>(lines[i], lines[i + Side / 2]);
    }
    BTEN_UNROLL
    for (int i = 0; i < Side; ++i) lines[i] = zipped[i];
  }
  BTEN_UNROLL
  for (int i = 0; i < Side; ++i) store(to + i * to_step, lines[i]);
}

// The last square of each side steps back to overlap the one before it.
template <class T>
void transpose_squares(char* to, int64_t to_step, const char* from, int64_t from_step,
                       int64_t columns, int64_t rows) {
  constexpr int kSide = transposed_side(sizeof(T));
  constexpr int64_t kCell = sizeof(T);
  for (int64_t column = 0; column < columns; column += kSide) {
    const int64_t c = std::min(column, columns - kSide);
    for (int64_t row = 0; row < rows; row += kSide) {
      const int64_t r = std::min(row, rows - kSide);
      const char* next_strip = from + (c + kSide) * from_step + r * kCell;
      for (int i = 0; i < kSide; ++i) __builtin_prefetch(next_strip + i * from_step);
      transpose_square<Vec<T, kSide>, kSide>(to + r * to_step + c * kCell, to_step,
                                             from + c * from_step + r * kCell, from_step);
    }
  }
}

}  // namespace

TileCopier::TileCopier(int64_t cell, Step column, Step row, int64_t columns, int64_t rows,
                       int64_t tiles)
    : cell_(cell), column_(column), row_(row) {
  const bool worth_preparing = columns * rows * tiles >= kCellsWorthAShuffle;
  if (worth_preparing && rows > 1 && prepare_shuffle(columns, row_)) {
    method_ = &TileCopier::shuffle_rows;
    return;
  }
  if (column_.to == cell && column_.from == cell) {
    method_ = &TileCopier::copy_rows;
    return;
  }
  const bool is_element = cell <= 16 && std::has_single_bit(static_cast<uint64_t>(cell));
  if (is_element && column_.to == cell && column_.from == 0) {
    method_ = &TileCopier::fill_rows;
    return;
  }
  if (kHasByteShuffle && is_element && column_.to == cell && column_.from == -cell &&
      columns * cell >= kVectorBytes) {
    method_ = &TileCopier::reverse_rows;
    return;
  }
  if (is_element && cell <= 8 && column_.to == cell && row_.from == cell &&
      std::min(columns, rows) >= transposed_side(cell)) {
    method_ = cell == 1   ? &TileCopier::transpose<uint8_t>
              : cell == 2 ? &TileCopier::transpose<uint16_t>
              : cell == 4 ? &TileCopier::transpose<uint32_t>
                          : &TileCopier::transpose<uint64_t>;
    return;
  }
  if (columns < kFewColumns && rows > columns) {
    turned_ = true;
    std::swap(column_, row_);
  }
  if (kVectorBytes > 16 && (cell == 4 || cell == 8) && column_.to == cell && column_.from > cell &&
      column_.from % cell == 0 && column_.from <= 4 * cell &&
      (turned_ ? rows : columns) * cell > 2 * kVectorBytes) {
    const int64_t every = column_.from / cell;
    method_ = every == 2   ? &TileCopier::thin_out_rows<2>
              : every == 3 ? &TileCopier::thin_out_rows<3>
                           : &TileCopier::thin_out_rows<4>;
    return;
  }
  if (worth_preparing && prepare_shuffle(1, column_)) {
    method_ = &TileCopier::shuffle_cells;
  } else if (turned_ && columns >= kColumnsWorthALoop) {
    // Cell by cell, one pass over the tile beats a pass for each column.
    turned_ = false;
    std::swap(column_, row_);
  }
}

bool TileCopier::prepare_shuffle(int64_t cells, Step unit) {
  if (!kHasByteShuffle || cells > kVectorBytes || unit.to <= 0 || column_.to <= 0) return false;
  const int64_t to_span = (cells - 1) * column_.to + cell_;
  const int64_t from_span = (cells - 1) * std::abs(column_.from) + cell_;
  const int64_t from_step = std::abs(unit.from);
  if (std::max(to_span, from_span) > kVectorBytes || unit.to < to_span) return false;
  // Without masked stores, a store must not cover bytes that belong to others.
  shuffle_.is_dense = unit.to == cells * cell_;
  if (!BTEN_AVX512 && !shuffle_.is_dense) return false;

  int64_t units = (kVectorBytes - to_span) / unit.to + 1;
  if (from_step != 0) units = std::min(units, (kVectorBytes - from_span) / from_step + 1);
  // A store of a whole cache line, which mostly crosses two, costs as much as several cells do.
  if (units * cells < (kVectorBytes == kCacheLine && cells == 1 && cell_ <= 4 ? 6 : 4))
    return false;

  // The load starts or ends at the first unit, so that what it reads in excess is later units.
  const int64_t unit_low = std::min<int64_t>(0, (cells - 1) * column_.from);
  shuffle_.read_offset = unit.from >= 0 ? unit_low : unit_low + from_span - kVectorBytes;
  shuffle_.in_fours = (cell_ | unit.to | unit.from | column_.to | column_.from) % 4 == 0;
  shuffle_.units = units;
  shuffle_.cells = cells;
  shuffle_.step = unit;
  shuffle_.spare_units =
      1 + divide_up(kVectorBytes, from_step != 0 ? std::min(from_step, unit.to) : unit.to);
  shuffle_.read_bytes = shuffle_.written_bytes = 0;
  std::fill_n(shuffle_.picks, kVectorBytes, 0);
  for (int64_t u = 0; u < units; ++u) {
    for (int64_t c = 0; c < cells; ++c) {
      const int64_t to = u * unit.to + c * column_.to;
      const int64_t from = u * unit.from + c * column_.from - shuffle_.read_offset;
      for (int64_t b = 0; b < cell_; ++b) shuffle_.picks[to + b] = static_cast<uint8_t>(from + b);
      shuffle_.read_bytes |= low_bits(cell_) << from;
      shuffle_.written_bytes |= low_bits(cell_) << to;
    }
  }
  return true;
}

// Prefetches `ahead` bytes from where it reads. Returns how many units it copied.
int64_t TileCopier::shuffle_units(char* to, const char* from, int64_t units, int64_t ahead) const {
  using Bytes = ByteShuffle::Bytes;
  const ByteShuffle shuffled(load<Bytes>(shuffle_.picks), shuffle_.in_fours);
  const int64_t to_step = shuffle_.step.to, from_step = shuffle_.step.from, stride = shuffle_.units;

  from += shuffle_.read_offset;
  // A repeated unit has no later units to read into.
  Bytes repeated{};
  if (from_step == 0) {
    repeated = load_first<Bytes>(from, std::bit_width(shuffle_.read_bytes));
    from = reinterpret_cast<const char*>(&repeated);
  }

  int64_t u = 0;
  for (const int64_t last = units - shuffle_.spare_units; shuffle_.is_dense && u <= last;
       u += stride) {
    prefetch_stream(to + u * to_step);
    __builtin_prefetch(from + u * from_step + ahead);
    store(to + u * to_step, shuffled(load<Bytes>(from + u * from_step)));
  }
#if BTEN_AVX512
  if (units < stride) return u;
  const uint64_t read = shuffle_.read_bytes, written = shuffle_.written_bytes;
  for (; u < units; u += stride) {
    u = std::min(u, units - stride);
    prefetch_stream(to + u * to_step);
    __builtin_prefetch(from + u * from_step + ahead);
    const auto bytes = reinterpret<Bytes>(_mm512_maskz_loadu_epi8(read, from + u * from_step));
    _mm512_mask_storeu_epi8(to + u * to_step, written, in_register(shuffled(bytes)));
  }
#endif
  return u;
}

void TileCopier::copy_cells(char* to, const char* from, int64_t columns, int64_t rows) const {
  const Step column = column_, row = row_;
  with_move(cell_, [=](auto move) BTEN_LAMBDA {
    for (int64_t r = 0; r < rows; ++r) {
      char* out = to + r * row.to;
      const char* in = from + r * row.from;
#pragma GCC unroll 4
      for (int64_t c = 0; c < columns; ++c) move(out + c * column.to, in + c * column.from);
    }
  });
}

void TileCopier::copy_rows(char* to, const char* from, int64_t columns, int64_t rows) const {
  const Step row = row_;
  with_move(columns * cell_, [=](auto move) BTEN_LAMBDA {
    // The hardware does not follow rows that are each written forwards, but come in reverse.
    const bool prefetches = row.to < 0 && move.span() <= kPrefetchedBytes;
    const int64_t ahead = row.to * rows_ahead(move.span());
    for (int64_t r = 0; r < rows; ++r) {
      if (prefetches) prefetch_row<true>(to + r * row.to + ahead, move.span());
      move(to + r * row.to, from + r * row.from);
    }
  });
}

void TileCopier::fill_rows(char* to, const char* from, int64_t columns, int64_t rows) const {
  constexpr int64_t kWorthACall = 4096;  // whose string instructions do not read the lines first
  const FillMove fill{cell_, columns * cell_};
  const Step row = row_;
  for (int64_t r = 0; r < rows; ++r, to += row.to, from += row.from) {
    const bool is_one_byte =
        fill.bytes >= kWorthACall && std::memcmp(from, from + 1, cell_ - 1) == 0;
    is_one_byte ? void(std::memset(to, *from, fill.bytes)) : fill(to, from);
  }
}

void TileCopier::reverse_rows(char* to, const char* from, int64_t columns, int64_t rows) const {
  using Bytes = ByteShuffle::Bytes;
  const int64_t bytes = columns * cell_, last = bytes - kVectorBytes;
  if (last < 0) return copy_cells(to, from, columns, rows);
  const ByteShuffle reversed(lane_numbers<Bytes>() ^ static_cast<uint8_t>(kVectorBytes - cell_),
                             cell_ >= 4);
  const Step row = row_;
  const int64_t ahead = backward_rows_ahead(columns, rows);
  from += cell_ - kVectorBytes;
  for (; rows > 0; --rows, to += row.to, from += row.from) {
    const auto move = [&](int64_t i) BTEN_LAMBDA {
      prefetch_stream(to + i);
      __builtin_prefetch(from - i + ahead);
      store(to + i, reversed(load<Bytes>(from - i)));
    };
    for (int64_t i = 0; i < last; i += kVectorBytes) move(i);
    move(last);
  }
}

// Rows that are each read backwards still follow one another.
int64_t TileCopier::backward_rows_ahead(int64_t columns, int64_t rows) const {
  return rows > 1 ? row_.from * divide_up(kStreamAhead, columns * -column_.from) : -kStreamAhead;
}

// Every n-th cell, as one whole vector out of n. Each of those holds its cells in the same lanes.
template <int Every>
void TileCopier::thin_out_rows(char* to, const char* from, int64_t columns, int64_t rows) const {
#ifdef BTEN_WIDEST
  using Fours = Vec<uint32_t>;
  const int64_t step = column_.from, cell = cell_,
                together = cell == 4 ? kVectorBytes / 4 : kVectorBytes / 8;
  const auto parts = static_cast<uint32_t>(cell / 4 - 1);  // of a cell, less one
  const Fours lane = lane_numbers<Fours>();
  const Fours places = (lane & ~parts) * Every + (lane & parts);
  const Fours vectors = places / kLanes<Fours>;
  for (; rows > 0; --rows, to += row_.to, from += row_.from) {
    int64_t c = 0;
    // The last vector read ends where the next cell starts, so there has to be one.
    for (; c + together < columns; c += together) {
      const char* source = from + c * step;
      prefetch_lines<Every * kVectorBytes>(source + kAheadInCache);
      Fours cells = pick_lanes(load<Fours>(source), places);
      BTEN_UNROLL
      for (uint32_t v = 1; v < Every; ++v) {
        cells = vectors == v ? pick_lanes(load<Fours>(source + v * kVectorBytes), places) : cells;
      }
      store(to + c * cell, cells);
    }
    copy_cells(to + c * cell, from + c * step, columns - c, 1);
  }
#else
  copy_cells(to, from, columns, rows);
#endif
}

void TileCopier::shuffle_cells(char* to, const char* from, int64_t columns, int64_t rows) const {
  const int64_t ahead = column_.from < 0 ? backward_rows_ahead(columns, rows) : kStreamAhead;
  for (int64_t r = 0; r < rows; ++r, to += row_.to, from += row_.from) {
    const int64_t done = shuffle_units(to, from, columns, ahead);
    if (done == columns) continue;
    copy_cells(to + done * column_.to, from + done * column_.from, columns - done, 1);
  }
}

void TileCopier::shuffle_rows(char* to, const char* from, int64_t columns, int64_t rows) const {
  const int64_t ahead = row_.from < 0 ? -kStreamAhead : kStreamAhead;
  const int64_t done = columns == shuffle_.cells ? shuffle_units(to, from, rows, ahead) : 0;
  if (done < rows) copy_cells(to + done * row_.to, from + done * row_.from, columns, rows - done);
}

template <class T>
void TileCopier::transpose(char* to, const char* from, int64_t columns, int64_t rows) const {
  constexpr int64_t kSide = transposed_side(sizeof(T)), kCell = sizeof(T);
  if (columns < kSide || rows < kSide) return copy_cells(to, from, columns, rows);
  // Rows this far apart fall in few sets of the cache, so they are written one by one from a
  // buffer.
  constexpr int64_t kCriticalStride = 2048, kPitch = kCell < 8 ? 512 : 1024;
  constexpr int64_t kBand = int64_t{32} * 1024 / kPitch;
  const int64_t bytes = columns * kCell;
  if (row_.to % kCriticalStride != 0 || bytes > kPitch || rows < kBand) {
    return transpose_squares<T>(to, row_.to, from, column_.from, columns, rows);
  }
  alignas(kCacheLine) char buffer[kBand * kPitch];
  for (int64_t row = 0; row < rows; row += kBand) {
    const int64_t first = std::min(row, rows - kBand);
    transpose_squares<T>(buffer, kPitch, from + first * kCell, column_.from, columns, kBand);
    with_move(bytes, [&](auto move) BTEN_LAMBDA {
      for (int64_t r = 0; r < kBand; ++r) move(to + (first + r) * row_.to, buffer + r * kPitch);
    });
  }
}

}  // namespace bten::cpu::BTEN_ISA
