// The edges of a graph, grouped by their targets.
#pragma once

#include "ops/common/op_context.h"

namespace bten::ops {

// One end of every edge. Without `index`, edge e ends at row e.
struct EdgeEnds {
  Tensor index;
  int64_t rows;
  const char* name;
};

class KnownIndex;

// As in SegmentPlan. One that is undefined counts 0, 1, 2 and so on.
struct GroupedEdges {
  Tensor offsets, edges, rows;
  std::shared_ptr<KnownIndex> known;  // the targets, if the graph is remembered
};

// Raises for an index that is out of range. On the CPU it remembers graphs: see known_indices.h.
GroupedEdges group_edges(OpContext& context, const EdgeEnds& sources, const EdgeEnds& targets);

// The same for work that needs no groups, but is quicker with them: only if the graph has come
// before.
std::optional<GroupedEdges> group_repeated_edges(OpContext& context, const EdgeEnds& sources,
                                                 const EdgeEnds& targets);

// The target of each entry of a remembered graph.
Tensor targets_in_order(OpContext& context, const GroupedEdges& groups);

// Copies the row of each entry of a remembered graph to the place of its edge.
void restore_edge_order(OpContext& context, const GroupedEdges& groups, const Tensor& rows,
                        const Tensor& out);

// One weight for each edge, in the order of the entries, if these are the graph's usual weights.
// Otherwise it is undefined.
Tensor weights_in_order(OpContext& context, const GroupedEdges& groups, const Tensor& weights);

// A sum over those edges into `out`, for the caller to complete. `groups` has to outlive it.
SegmentPlan plan_over(const OpContext& context, const GroupedEdges& groups, const Tensor& out);

}  // namespace bten::ops
