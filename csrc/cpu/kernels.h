// The entries of the back-end table (core/backend.h), for one instruction set.
#pragma once

#include "cpu/target.h"

namespace bten::cpu::BTEN_ISA {

void copy(const CopyPlan& plan, Context& context);
void concat(const ConcatPlan& plan, Context& context);
void gather(const IndexPlan& plan, Context& context);
void scatter(const IndexPlan& plan, Context& context);
void scatter_add(const IndexPlan& plan, Context& context);
void scan_mask(MaskPlan& plan, Context& context);
int64_t selected_rows(const MaskPlan& plan, Context& context);
void compact(const MaskPlan& plan, Context& context);
void expand(const MaskPlan& plan, Context& context);
void list_positions(const MaskPlan& plan, Context& context);
void masked_fill(const MaskedFillPlan& plan, Context& context);
void map(const MapPlan& plan, Context& context);
void reduce(const ReducePlan& plan, Context& context);
void gemm(const GemmPlan& plan, Context& context);
void update_scale(const UpdateScalePlan& plan, Context& context);
void unscale(const UnscalePlan& plan, Context& context);

extern const Backend kBackend;

// threads_for, for work that writes the call's output.
inline int writers_for(int64_t bytes, int64_t parts, const Context& context) {
  return context.output_overlaps_itself ? 1 : threads_for(bytes, parts);
}

}  // namespace bten::cpu::BTEN_ISA
