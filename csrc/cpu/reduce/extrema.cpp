// An extreme is the same in whatever order the terms are taken, so unlike a sum it is divided among
// threads as suits them: by outputs if there are enough, and otherwise by terms too.
#include "cpu/reduce/extrema.h"

#include "cpu/kernels.h"
#include "cpu/pointwise/staging.h"
#include "cpu/reduce/extremum_kernels.h"
#include "cpu/shape/moves.h"
#include "cpu/shape/sequence.h"

namespace bten::cpu::BTEN_ISA {

namespace {

constexpr int64_t kLeadersBytes = int64_t{8} * 1024;  // of one tile
constexpr int64_t kManyOutputs = 16;

class ExtremaSearch {
 public:
  ExtremaSearch(const ReducePlan& plan, Context& context)
      : plan_(plan),
        context_(context),
        kernels_(extremum_kernels(plan.dtype, plan.positions != nullptr)),
        ordering_(ordering_of(plan.dtype, plan.combine == Combine::Min)),
        width_(width_of(plan.dtype)),
        terms_(plan.reduced.count()),
        outputs_(plan.kept.count()) {}

  void run() {
    constexpr int64_t kEvenEnough = 4, kOutputCost = 16;
    const int threads = threads_for(outputs_ * (terms_ * width_ + kOutputCost), outputs_ * terms_);
    choose_tiles(threads);
    const int64_t tiles = across_ * plan_.kept.count(1);
    const bool has_enough = tiles % threads == 0 || tiles >= kEvenEnough * threads;
    const int64_t splits = has_enough ? 1 : std::min<int64_t>(threads, terms_);
    if (splits == 1) {
      return parallel_ranges(tiles, threads, [&](int64_t begin, int64_t end) {
        alignas(kCacheLine) char keys[kLeadersBytes + kVectorBytes];
        int64_t positions[kLeadersBytes / sizeof(int64_t) + kVectorBytes];
        const Leaders leaders{keys, plan_.positions != nullptr ? positions : nullptr};
        search(
            begin, end, 0, terms_, [&](int64_t) { return leaders; }, true);
      });
    }

    // A cache line apart, since each thread writes its own all the time.
    const int64_t pitch = outputs_ + kCacheLine;
    char* keys = context_.scratch(splits * pitch * width_);
    int64_t* positions =
        plan_.positions != nullptr ? context_.scratch_array<int64_t>(splits * pitch) : nullptr;
    const auto leaders_at = [=, this](int64_t i) {
      return Leaders{keys + i * width_, positions != nullptr ? positions + i : nullptr};
    };
    parallel_tasks(static_cast<int>(splits), [&](int part) {
      search(
          0, tiles, part_start(terms_, part, splits), part_start(terms_, part + 1, splits),
          [&](int64_t output) { return leaders_at(part * pitch + output); }, false);
    });
    for (int64_t part = 1; part < splits; ++part) {
      kernels_.merge(leaders_at(0), leaders_at(part * pitch), outputs_);
    }
    finish(leaders_at(0), 0, outputs_);
  }

 private:
  void choose_tiles(int threads) {
    constexpr int64_t kLeastRows = 8;
    const int64_t step = plan_.reduced.stride[0][0], kept_step = plan_.kept.stride[0][0];
    runs_along_ = plan_.kept.rank == 0 ||
                  (terms_ * width_ >= 2 * kVectorBytes && (step < kept_step || kept_step == 0));
    int64_t most = kLeadersBytes / (plan_.positions != nullptr ? int64_t{sizeof(int64_t)} : width_);
    if (runs_along_) {
      most = std::clamp<int64_t>(outputs_ / (8 * threads), 1, most);
    } else if (kept_step != width_) {
      // A tile that is staged by transposing has to take whole cache lines of each column.
      const int64_t rows =
          step < kept_step ? std::max(kLeastRows, kCacheLine / width_) : kLeastRows;
      most = std::min<int64_t>(
          most, std::bit_floor<uint64_t>(kStageBytes / width_ / std::min(rows, terms_)));
    }
    const int64_t outputs = plan_.kept.size[0], even = divide_up(outputs, divide_up(outputs, most));
    tile_ =
        std::min({outputs, most, runs_along_ ? even : divide_up(even, kCacheLine) * kCacheLine});
    across_ = divide_up(plan_.kept.size[0], tile_);
    height_ = std::max(kStageBytes / width_ / tile_, kept_step == width_ ? 2 * kLeastRows : 1);
    height_ = std::min(height_, plan_.reduced.size[0]);
  }

  // Searches terms [first, end) for tiles [begin_tile, end_tile) of the outputs.
  template <class LeadersOf>
  void search(int64_t begin_tile, int64_t end_tile, int64_t first, int64_t end,
              const LeadersOf& leaders_of, bool finishes) const {
    const TileForm form{plan_.kept.stride[0][0], plan_.reduced.stride[0][0], tile_, height_,
                        (end_tile - begin_tile) * divide_up(end - first, height_)};
    Stage stage(Stage::In, CastChain::direct(plan_.dtype),
                runs_along_ ? TileForm{0, 0, 1, 1, 1} : form);
    Sequence terms;
    for (int d = 0; d < plan_.reduced.rank; ++d) {
      terms.loop.add_outer(plan_.reduced.size[d], {plan_.reduced.stride[d][0]});
    }
    SequenceReader reader(terms, static_cast<int>(width_));
    for (int64_t tile = begin_tile; tile < end_tile; ++tile) {
      const int64_t column = tile % across_ * tile_;
      const int64_t output = tile / across_ * plan_.kept.size[0] + column;
      const int64_t count = std::min(tile_, plan_.kept.size[0] - column);
      const Leaders leaders = leaders_of(output);
      kernels_.start(leaders, count, first);
      terms.data = const_cast<char*>(plan_.a) + plan_.kept.offsets_at(output)[0];
      if (runs_along_) {
        along_rows(leaders, count, terms, reader, first, end);
      } else {
        down_columns(leaders, count, terms, stage, first, end);
      }
      if (finishes) finish(leaders, output, count);
    }
  }

  void along_rows(Leaders leaders, int64_t count, Sequence& terms, SequenceReader& reader,
                  int64_t first, int64_t end) const {
    const int64_t row_step = plan_.kept.stride[0][0];
    if (terms.loop.is_run(0, width_)) {
      return kernels_.along_rows(
          {leaders, {terms.data + first * width_, row_step}, end - first, count, first, ordering_});
    }
    alignas(kCacheLine) char buffer[kStageBytes];
    for (int64_t r = 0; r < count; ++r, terms.data += row_step) {
      const Leaders own{leaders.keys + r * width_,
                        leaders.positions != nullptr ? leaders.positions + r : nullptr};
      for (int64_t term = first, length = 0; term < end; term += length) {
        length = std::min(kStageBytes / width_, end - term);
        // A long run is read where it lies.
        const int64_t run = terms.loop.size[0];
        if (terms.loop.stride[0][0] == width_ && run * width_ >= 8 * kVectorBytes) {
          length = std::min(end - term, run - term % run);
        }
        char* data = const_cast<char*>(reader.read(term, length, buffer));
        kernels_.along_rows({own, {data, 0}, length, 1, term, ordering_});
      }
    }
  }

  void down_columns(Leaders leaders, int64_t count, const Sequence& terms, Stage& stage,
                    int64_t first, int64_t end) const {
    for_each_run(terms.loop, first, end - first, [&](auto at, int64_t done, int64_t length) {
      for (int64_t row = 0; row < length; row += height_) {
        const int64_t rows = std::min(height_, length - row);
        const Rows in = stage.read(terms.data + at[0] + row * terms.loop.stride[0][0], count, rows);
        const int64_t ahead = ahead_down_columns(in, count * width_, rows);
        kernels_.down_columns({leaders, in, count, rows, first + done + row, ordering_, ahead});
      }
    });
  }

  // Writes outputs [first, first + count).
  void finish(Leaders leaders, int64_t first, int64_t count) const {
    if (leaders.positions == nullptr) kernels_.decode(leaders.keys, count, ordering_);
    const auto step = plan_.kept.stride[0];
    const Loop<2>& reduced = plan_.reduced;
    const bool is_line = reduced.rank <= 1;
    const int64_t term_step = reduced.stride[0][0];
    with_width(width_, [&](auto move) {
      for_each_run(plan_.kept, first, count, [&](auto at, int64_t done, int64_t length) {
        const char* from = plan_.a + at[0];
        char* to = plan_.out + at[2];
        if (leaders.positions == nullptr && step[2] == width_) {
          std::memcpy(to, leaders.keys + done * width_, length * width_);
        } else if (leaders.positions == nullptr) {
          for (int64_t i = 0; i < length; ++i)
            move(to + i * step[2], leaders.keys + (done + i) * move.kBytes);
        } else {
          char* positions = plan_.positions + at[1];
          for (int64_t i = 0; i < length; ++i) {
            const int64_t position = leaders.positions[done + i];
            const int64_t offset = is_line ? position * term_step : reduced.offsets_at(position)[0];
            move(to + i * step[2], from + i * step[0] + offset);
            store(positions + i * step[1], position);
          }
        }
      });
    });
  }

  template <class Visit>
  static void with_width(int64_t width, const Visit& visit) {
    switch (width) {
      case 1: return visit(ExactMove<1>{});
      case 2: return visit(ExactMove<2>{});
      case 4: return visit(ExactMove<4>{});
      default: return visit(ExactMove<8>{});
    }
  }

  const ReducePlan& plan_;
  Context& context_;
  ExtremumKernels kernels_;
  Ordering ordering_;
  int64_t width_, terms_, outputs_;
  bool runs_along_ = false;
  int64_t tile_ = 0, across_ = 0;  // the outputs in a tile, and the tiles in a run of outputs
  int64_t height_ = 0;             // the terms in a tile, going down columns
};

void take_only_terms(const ReducePlan& plan, Context& context) {
  const int64_t first = 0;
  CopyPlan values{.to = plan.out, .from = plan.a, .width = width_of(plan.dtype)};
  CopyPlan positions{
      .to = plan.positions, .from = reinterpret_cast<const char*>(&first), .width = sizeof(first)};
  for (int d = 0; d < plan.kept.rank; ++d) {
    const auto [in, position, out] = plan.kept.stride[d];
    values.loop.add_outer(plan.kept.size[d], {out, in});
    positions.loop.add_outer(plan.kept.size[d], {position, 0});
  }
  for (CopyPlan* each : {&values, &positions}) {
    each->loop.order_by_stride();
    if (each->to != nullptr) copy(*each, context);
  }
}

}  // namespace

void find_extrema(ReducePlan& plan, Context& context) {
  if (plan.reduced.rank == 0 && plan.dtype != Dtype::Bool) return take_only_terms(plan, context);
  // Too few terms would not repay a tile of so few outputs.
  if (plan.kept.size[0] * plan.reduced.size[0] < kManyOutputs * kManyOutputs) {
    plan.kept.lengthen_innermost(kManyOutputs);
  }
  ExtremaSearch(plan, context).run();
}

}  // namespace bten::cpu::BTEN_ISA
