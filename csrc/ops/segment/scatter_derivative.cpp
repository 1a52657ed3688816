// The derivatives of scatter_reduce and index_reduce. An element of `self` is one more term of its
// place, unless it is excluded and some entry reaches that place.
#include "ops/segment/scatter_derivative.h"

#include "ops/common/shapes.h"
#include "ops/indexing/element_index.h"
#include "ops/indexing/slices.h"
#include "ops/pointwise/pointwise_op.h"
#include "ops/segment/reduction.h"

namespace bten::ops {

namespace {

// Something for each term: for those of `self`, and for the entries.
struct Terms {
  Tensor own, entries;
};

class ScatterCall {
 public:
  explicit ScatterCall(const AutogradContext& saved)
      : saved_(saved),
        context_("scatter_reduce backward", c10::kMeta),
        source_name_(saved.has("src") ? "src" : "source"),
        how_(Reduction::named(context_, saved["reduce"].toStringView())),
        include_self_(saved["include_self"].toBool()),
        sizes_(saved.sizes("self")),
        dim_(context_.wrap_dim(saved["dim"].toInt(), std::ssize(sizes_))),
        index_(saved.has("src")
                   ? saved.tensor("index")
                   : expanded_over_slices(saved.tensor("index"), dim_, saved.sizes("source"))) {}

  Tensor self_gradient(const Tensor& grad) const {
    if (is_empty()) return grad;
    if (how_.combine == Combine::Product)
      return only_counted(times(grad, factors().own.conj()), grad);
    if (how_.is_extreme()) {
      const Terms ties = this->ties(saved_.tensor("result"));
      return only_counted(times_mask(divided(grad, total(ties)), ties.own), grad);
    }
    return only_counted(how_.is_mean && include_self_ ? divided(grad, term_counts()) : grad, grad);
  }

  Tensor source_gradient(const Tensor& grad) const {
    if (is_empty()) return zeros_to_scatter_into(grad, saved_.sizes(source_name_));
    return padded_to_source(entry_gradient(grad), saved_.sizes(source_name_));
  }

  Tensor tangent() const {
    const auto tangent_of = [&](const char* name) {
      const Tensor& given = saved_.tangent(name);
      return given.defined() ? given
                             : zeros_to_scatter_into(saved_.tensor(name), saved_.sizes(name));
    };
    const Tensor own = tangent_of("self");
    if (is_empty()) return own.clone();
    const Tensor entries = reached_part(tangent_of(source_name_), index_);
    if (how_.combine == Combine::Sum) return reduce({own, entries}, saved_["reduce"]);
    if (how_.combine == Combine::Product) {
      const Terms factors = this->factors();
      return reduce({only_counted(times(own, factors.own), own), times(entries, factors.entries)},
                    "sum");
    }
    const Terms ties = this->ties(reduce(values(), saved_["reduce"]));
    const Terms kept{where(ties.own, own, 0), where(ties.entries, entries, 0)};
    return only_reached(divided(reduce(kept, "sum"), total(ties)), own);
  }

 private:
  static Tensor where(const Tensor& mask, const Tensor& yes, const c10::IValue& no) {
    return call(no.isTensor() ? "where.self" : "where.ScalarOther", mask, yes, no);
  }
  static Tensor equals(const Tensor& tensor, int64_t number) {
    return call("_equal", tensor, tensor.new_full({}, number));
  }

  // Counts are integers, which a narrow float could not hold.
  Tensor divided(const Tensor& tensor, const Tensor& counts) const {
    const ScalarType type = tensor.scalar_type(), wide = compute_type(context_, type);
    return wide == type ? over(tensor, counts)
                        : call("cast", over(call("cast", tensor, wide), counts), type);
  }

  bool is_empty() const { return surely_equal(index_.sym_numel(), 0); }
  Terms values() const {
    return {saved_.tensor("self"), reached_part(saved_.tensor(source_name_), index_)};
  }
  Tensor gather(const Tensor& table) const { return call("gather", table, dim_, index_); }
  Tensor reduce(const Terms& terms, const c10::IValue& name) const {
    return call("scatter_reduce.two", terms.own, dim_, index_, terms.entries, name, include_self_);
  }

  // How many of the terms that count are true, for each place.
  Tensor total(const Terms& masks) const {
    return reduce({call("cast", masks.own, at::kInt), call("cast", masks.entries, at::kInt)},
                  "sum");
  }

  // The number of terms, with size 1 where it is the same all along a dimension.
  Tensor term_counts(bool with_own = true) const {
    Sizes sizes(sizes_);
    Tensor index = index_;
    for (int64_t d = 0; d < std::min(index.dim(), std::ssize(sizes)); ++d) {
      if (d == dim_ || !surely_equal(index.sym_stride(d), 0) ||
          !surely_equal(index.sym_size(d), sizes[d]))
        continue;
      sizes[d] = 1;
      index = index.narrow(d, 0, 1);
    }
    const Tensor one = index.new_ones({}, at::kLong);
    if (!with_own) {
      return call("scatter_add", zeros_to_scatter_into(one, sizes), dim_, index,
                  one.expand_symint(index.sym_sizes()));
    }
    return call("scatter_reduce.two", one.expand_symint(sizes), dim_, index,
                one.expand_symint(index.sym_sizes()), "sum", include_self_);
  }

  Tensor only_reached(const Tensor& reached, const Tensor& otherwise) const {
    return where(equals(term_counts(false), 0), otherwise, reached);
  }

  // For `self`: `counted` where it is one term among others, `alone` where no entry comes, else 0.
  Tensor only_counted(const Tensor& counted, const Tensor& alone) const {
    if (include_self_ && how_.combine == Combine::Sum) return counted;
    return only_reached(include_self_ ? counted : counted.new_zeros({}), alone);
  }

  Terms ties(const Tensor& result) const {
    const Terms terms = values();
    return {call("_equal", terms.own, result), call("_equal", terms.entries, gather(result))};
  }

  // For each term, the product of the others. Zeros are kept apart from the product that is
  // divided, and a lone zero among the others stays a factor, so the second derivative is right as
  // well.
  Terms factors() const {
    const Terms terms = values();
    const Terms is_zero{equals(terms.own, 0), equals(terms.entries, 0)};
    const auto replace_zeros = [](const Tensor& mask, const Tensor& x) {
      return call("where.ScalarSelf", mask, 1, x);
    };
    const Terms nonzero{replace_zeros(is_zero.own, terms.own),
                        replace_zeros(is_zero.entries, terms.entries)};
    const Terms zero{where(is_zero.own, terms.own, 0), where(is_zero.entries, terms.entries, 0)};
    const Tensor product = reduce(nonzero, "prod"), zeros = total(is_zero),
                 zero_sum = reduce(zero, "sum");
    const auto others = [&](Tensor Terms::*part, const auto& at_term) {
      const Tensor other_zeros =
          call("sub.Tensor", at_term(zeros), call("cast", is_zero.*part, at::kInt));
      const Tensor quotient = over(at_term(product), nonzero.*part);
      const Tensor with_zero = times(quotient, call("sub.Tensor", at_term(zero_sum), zero.*part));
      return where(equals(other_zeros, 0), quotient, where(equals(other_zeros, 1), with_zero, 0));
    };
    return {others(&Terms::own, std::identity{}),
            others(&Terms::entries, [this](const Tensor& table) { return gather(table); })};
  }

  Tensor entry_gradient(const Tensor& grad) const {
    if (how_.combine == Combine::Product) return times(gather(grad), factors().entries.conj());
    if (!how_.is_extreme()) return gather(how_.is_mean ? divided(grad, term_counts()) : grad);
    const Terms ties = this->ties(saved_.tensor("result"));
    return times_mask(gather(divided(grad, total(ties))), ties.entries);
  }

  const AutogradContext& saved_;
  OpContext context_;
  const char* source_name_;
  Reduction how_;
  bool include_self_;
  SymIntArrayRef sizes_;
  int64_t dim_;
  Tensor index_;
};

c10::IValue gradient_of_self(const AutogradContext& saved, const Tensor& grad) {
  return ScatterCall(saved).self_gradient(grad);
}

c10::IValue gradient_of_source(const AutogradContext& saved, const Tensor& grad) {
  return ScatterCall(saved).source_gradient(grad);
}

Tensor tangent_of_result(const AutogradContext& saved) {
  return ScatterCall(saved).tangent();
}

Derivative derivative_with(const char* source) {
  const std::vector<std::string_view> reads{"self", "index", source, "result"};
  return {{{"self", reads, gradient_of_self}, {source, reads, gradient_of_source}},
          tangent_of_result};
}

}  // namespace

const Derivative& scatter_reduce_derivative() {
  static const Derivative derivative = derivative_with("src");
  return derivative;
}

const Derivative& index_reduce_derivative() {
  static const Derivative derivative = derivative_with("source");
  return derivative;
}

}  // namespace bten::ops
