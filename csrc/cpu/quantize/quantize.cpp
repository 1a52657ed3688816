// Quantisation goes over a tile of whole blocks twice, for its scales and then for its values. A
// tile fits the cache if one block does, and so memory is read once.
#include "cpu/kernels.h"
#include "cpu/quantize/scale_kernels.h"
#include "cpu/shape/sequence.h"

#include "core/quantization.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kMostColumns = 2048;  // at a time

// Some neighbouring blocks along dimension 0, or a part of them.
struct Tile {
  Loop<1> rows;    // of the blocks, in elements
  int64_t origin;  // the first element of the blocks
  int64_t first_row, end_row, first_column, end_column;
  float* scales;
  int64_t blocks;

  Tile part(int number, int parts) const {
    Tile own = *this;
    const bool by_rows = end_row >= 4 * parts;
    const int64_t unit = by_rows ? 1 : kCacheLine, end = by_rows ? end_row : end_column;
    const auto start = [&](int k) {
      return std::min(part_start(divide_up(end, unit), k, parts) * unit, end);
    };
    (by_rows ? own.first_row : own.first_column) = start(number);
    (by_rows ? own.end_row : own.end_column) = start(number + 1);
    return own;
  }
};

class BlockScaling {
 public:
  BlockScaling(const BlockScalePlan& plan, bool quantizes)
      : plan_(plan),
        block_(plan.blocks.block[0]),
        in_width_(width_of(plan.in_dtype)),
        out_width_(width_of(plan.out_dtype)),
        quantizes_(quantizes),
        peaks_(peak_kernels(plan.in_dtype)),
        kernel_(
            (quantizes ? quantizing_kernel : dequantizing_kernel)(plan.out_dtype, plan.in_dtype)),
        tile_blocks_(std::max<int64_t>(kMostColumns / block_, 1)),
        across_(divide_up(plan.blocks.along(0), tile_blocks_)) {
    with_quantized_type(plan.out_dtype, [this]<class Q>(Q) { largest_ = kLargestQuantized<Q>; });
  }

  void run() const {
    constexpr int64_t kElementCost = 6, kEvenEnough = 8;
    const int64_t elements = plan_.blocks.elements(), tiles = across_ * plan_.blocks.count(1);
    const int threads = threads_for(elements * kElementCost, elements);
    const int64_t shared = tiles >= kEvenEnough * threads ? 0 : tiles % threads;
    if (tiles > shared) {
      parallel_ranges(tiles - shared, threads, [&](int64_t begin, int64_t end) {
        Tile tiles[2];
        find_tile(begin, tiles[begin & 1]);
        for (int64_t number = begin; number < end; ++number) {
          Tile& next = tiles[~number & 1];
          find_tile(std::min(number + 1, end - 1), next);
          do_alone(tiles[number & 1], next);
        }
      });
    }
    for (int64_t number = tiles - shared; number < tiles; ++number) {
      Tile tile;
      find_tile(number, tile);
      share(tile, threads);
    }
  }

 private:
  struct alignas(kCacheLine) Line {
    int32_t at[kMostColumns + kCacheLine];

    char* bytes() { return reinterpret_cast<char*>(at); }
  };

  void find_tile(int64_t number, Tile& tile) const {
    const Blocks& blocks = plan_.blocks;
    const int64_t band = number / across_, first = (number - band * across_) * tile_blocks_;
    tile.rows.clear();
    tile.blocks = std::min(tile_blocks_, blocks.along(0) - first);
    tile.scales = plan_.scales + band * blocks.along(0) + first;
    tile.origin = first * block_;
    tile.first_row = tile.first_column = 0;
    tile.end_column = std::min(tile.blocks * block_, blocks.size[0] - tile.origin);
    for (int64_t d = 1, rest = band, stride = blocks.size[0]; d < blocks.rank; ++d) {
      const int64_t along = blocks.along(static_cast<int>(d));
      const int64_t start = std::exchange(rest, rest / along) % along * blocks.block[d];
      tile.origin += start * stride;
      tile.rows.add_outer(std::min(blocks.block[d], blocks.size[d] - start), {stride});
      stride *= blocks.size[d];
    }
    tile.end_row = tile.rows.count();
  }

  // Converting is slower than memory, so the next tile is fetched meanwhile.
  void do_alone(const Tile& tile, const Tile& next) const {
    if (!quantizes_) return convert(tile, stream_ahead(tile));
    Line peaks;
    find_peaks(tile, peaks);
    write_scales(tile, peaks);
    convert(tile, (next.origin - tile.origin) * in_width_);
  }

  int64_t stream_ahead(const Tile& tile) const {
    return std::max(tile.rows.stride[0][0] * in_width_, kStreamAhead);
  }

  void share(const Tile& tile, int most_threads) const {
    const int threads = threads_for(tile.end_row * tile.end_column * 4, most_threads);
    if (quantizes_) {
      Line peaks{};
      parallel_tasks(threads, [&](int thread) {
        Line own;
        find_peaks(tile.part(thread, threads), own);
        for (int64_t b = 0; b < tile.blocks; ++b) {
          std::atomic_ref<int32_t> peak(peaks.at[b]);
          for (int32_t old = peak;
               old < own.at[b] && !peak.compare_exchange_weak(old, own.at[b]);) {
          }
        }
      });
      write_scales(tile, peaks);
    }
    parallel_tasks(threads,
                   [&](int thread) { convert(tile.part(thread, threads), stream_ahead(tile)); });
  }

  // Calls visit(first column, columns) for stretches that lie in one block or start with one.
  template <class Visit>
  void for_each_stretch(const Tile& tile, const Visit& visit) const {
    for (int64_t first = tile.first_column, columns = 0; first < tile.end_column;
         first += columns) {
      columns = std::min(kMostColumns, tile.end_column - first);
      if (const int64_t into = first == 0 ? 0 : first % block_)
        columns = std::min(columns, block_ - into);
      visit(first, columns);
    }
  }

  // Calls visit(first element, rows) for evenly spaced rows.
  template <class Visit>
  static void for_each_stack(const Tile& tile, int64_t column, const Visit& visit) {
    for_each_run(
        tile.rows, tile.first_row, tile.end_row - tile.first_row,
        [&](auto at, int64_t, int64_t rows) { visit(tile.origin + at[0] + column, rows); });
  }

  Rows input(const Tile& tile, int64_t element) const {
    return {const_cast<char*>(plan_.in) + element * in_width_, tile.rows.stride[0][0] * in_width_};
  }

  void find_peaks(const Tile& tile, Line& peaks) const {
    std::fill_n(peaks.at, tile.blocks, 0);
    for_each_stretch(tile, [&](int64_t first, int64_t columns) {
      int32_t* own = peaks.at + (first == 0 ? 0 : first / block_);
      if (tile.rows.rank == 0 && block_ > 1) {
        return peaks_.of_groups(own, input(tile, tile.origin + first).data, columns, block_);
      }
      Line of_columns;
      std::fill_n(of_columns.at, columns, 0);
      for_each_stack(tile, first, [&](int64_t element, int64_t rows) {
        peaks_.down_columns(of_columns.at, input(tile, element), columns, rows);
      });
      if (block_ == 1) return void(std::copy_n(of_columns.at, columns, own));
      peak_kernels(Dtype::Float32).of_groups(own, of_columns.bytes(), columns, block_);
    });
  }

  void write_scales(const Tile& tile, Line& peaks) const {
    using V = Vec<int32_t>;
    for_each_vector<kLanes<V>>(tile.blocks, [&](int64_t b, auto lanes) BTEN_LAMBDA {
      store_lanes(reinterpret_cast<char*>(tile.scales + b),
                  scale_for(load_lanes<V>(peaks.bytes() + 4 * b, lanes), largest_), lanes);
    });
  }

  void convert(const Tile& tile, int64_t ahead) const {
    using V = Vec<float>;
    Line spread;
    int64_t spread_columns = 0;
    for_each_stretch(tile, [&](int64_t first, int64_t columns) {
      float* scales = tile.scales + (first == 0 ? 0 : first / block_);
      if (block_ > 1 && (tile.blocks > 1 || columns > spread_columns)) {
        for (int64_t start = 0, b = 0; start < columns; start += block_, ++b) {
          const V scale = splat<V>(read_unaligned(scales + b));
          const int64_t end = std::min(start + block_, columns);
          for (int64_t c = start; c < end; c += kLanes<V>) store(spread.at + c, scale);
        }
        spread_columns = columns;
      }
      for_each_stack(tile, first, [&](int64_t element, int64_t rows) {
        kernel_({{plan_.out + element * out_width_, tile.rows.stride[0][0] * out_width_},
                 input(tile, element),
                 {block_ > 1 ? spread.bytes() : reinterpret_cast<char*>(scales), 0},
                 columns,
                 rows,
                 nullptr,
                 ahead});
      });
    });
  }

  const BlockScalePlan& plan_;
  int64_t block_, in_width_, out_width_;
  bool quantizes_;
  PeakKernels peaks_;
  RowsKernel kernel_;
  int64_t tile_blocks_, across_;  // the blocks in a tile, and the tiles along dimension 0
  float largest_ = 0;
};

}  // namespace

void quantize(const BlockScalePlan& plan, Context&) {
  BlockScaling(plan, true).run();
}

void dequantize(const BlockScalePlan& plan, Context&) {
  BlockScaling(plan, false).run();
}

}  // namespace bten::cpu::BTEN_ISA
