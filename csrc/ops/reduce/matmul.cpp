// matmul: torch's BLAS where it is fast, and bten's kernels where aten is slow or has none.
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/matmul.h>

#include "dispatch/declaration.h"
#include "dispatch/storage.h"
#include "ops/common/fill_value.h"
#include "ops/common/loops.h"
#include "ops/common/overlap.h"
#include "ops/common/shapes.h"
#include "ops/pointwise/pointwise_op.h"
#include "runtime/processor.h"

namespace bten::ops {

namespace {

bool always_uses_blas(const Tensor& tensor) {
  const ScalarType type = tensor.scalar_type();
  if (type == at::kHalf || type == at::kBFloat16) return tensor.is_cuda();
  return type == at::kFloat || type == at::kDouble || type == at::kComplexFloat ||
         type == at::kComplexDouble;
}

bool onednn_says(const char* question) {
  const auto op = c10::Dispatcher::singleton().findSchema({question, ""});
  return at::hasMKLDNN() && op && op->typed<bool()>().call();
}

// Whether torch multiplies this narrow float on the CPU with instructions made for it.
bool has_native_product(ScalarType type) {
  static const bool has_float16 = onednn_says("mkldnn::_is_mkldnn_fp16_supported");
  static const bool has_bfloat16 =
      onednn_says("mkldnn::_is_mkldnn_bf16_supported") && !cpu::onednn_emulates_bfloat16();
  return (type == at::kHalf ? has_float16 : type == at::kBFloat16 && has_bfloat16) &&
         at::globalContext().userEnabledMkldnn();
}

// Even then, oneDNN is ahead only once a product repays its set-up.
bool is_for_onednn(const Tensor& a, const Tensor& b) {
  constexpr int64_t kLeastSide = 2, kLeastProducts = int64_t{1} << 17;
  const int64_t m = a.size(-2), k = a.size(-1), n = b.size(-1);
  return a.is_cpu() && has_native_product(a.scalar_type()) && std::min({m, k, n}) >= kLeastSide &&
         m * k >= kLeastProducts / n;
}

SymIntArrayRef batch_of(const Tensor& operand) {
  return operand.sym_sizes().slice(0, std::max<int64_t>(operand.dim() - 2, 0));
}

// The sizes of the batch dimensions.
Sizes check_operands(const OpContext& context, const Tensor& a, const Tensor& b) {
  BTEN_CHECK(context, a.dim() > 0 && b.dim() > 0,
             "both arguments need to be at least 1D, but they are ", a.dim(), "D and ", b.dim(),
             "D");
  context.check_same_dtype(a, b, "other");
  context.check_device(b, "other");
  BTEN_CHECK(context, expect_equal(a.sym_size(-1), b.sym_size(b.dim() > 1 ? -2 : -1)), "shapes ",
             a.sym_sizes(), " and ", b.sym_sizes(), " cannot be multiplied");
  return broadcast(context, batch_of(a), batch_of(b));
}

// A product with a vector is a reduction, which reads each element of the matrix once. The CPU's
// gemm does that too for tiny integer ones, and where the matrix has long contiguous lines.
bool is_reduction(const GemmPlan& plan, const OpContext& context) {
  constexpr int64_t kTinyMatrix = 64;
  const bool is_tiny = plan.m * plan.n <= kTinyMatrix / plan.k &&
                       at::isIntegralType(scalar_type_of(plan.dtype), false);
  if ((is_tiny || plan.is_wide()) && context.device().is_cpu()) return false;
  if ((plan.m == 1) == (plan.n == 1)) return plan.m == 1;
  const bool is_thin = plan.n == 1 ? plan.dots_rows_of_a() : plan.dots_columns_of_b();
  return !(is_thin && context.device().is_cpu());
}

void multiply_by_vector(OpContext& context, const GemmPlan& gemm) {
  const bool b_is_vector = gemm.n == 1;
  const GemmPlan::Matrix& matrix = b_is_vector ? gemm.a : gemm.b;
  const GemmPlan::Matrix& vector = b_is_vector ? gemm.b : gemm.a;
  const Dtype result = gemm.keeps_sums ? Dtype::Float32 : gemm.dtype;
  ReducePlan plan{gemm.out, matrix.data, vector.data, gemm.dtype, gemm.dtype, result};
  const int64_t width = bten::width_of(result);
  if (b_is_vector) {
    plan.reduced.add_outer(gemm.k, {matrix.column_stride, vector.row_stride});
    plan.kept.add_outer(gemm.m, {matrix.row_stride, 0, width});
  } else {
    plan.reduced.add_outer(gemm.k, {matrix.row_stride, vector.column_stride});
    plan.kept.add_outer(gemm.n, {matrix.column_stride, 0, width});
  }
  for (int d = 0; d < gemm.batch.rank; ++d) {
    const auto [out, a, b] = gemm.batch.stride[d];
    plan.kept.add_outer(gemm.batch.size[d], {b_is_vector ? a : b, b_is_vector ? b : a, out});
  }
  plan.kept.order_by_stride();
  context.run(&Backend::reduce, plan);
}

// `out` has the dtype of the operands, or on the CPU may be float32.
void multiply_into(OpContext& context, const Tensor& out, const Tensor& a, const Tensor& b) {
  if (!context.must_fill(out)) return;
  if (a.size(-1) == 0) return fill_with(context, out, 0);

  const int64_t rank = out.dim();
  const ByteStrides a_strides(a, rank), b_strides(b, rank);
  GemmPlan plan{.dtype = context.dtype(a),
                .out = bytes_to_write(out),
                .a = {bytes_to_read(a), a_strides[rank - 2], a_strides[rank - 1]},
                .b = {bytes_to_read(b), b_strides[rank - 2], b_strides[rank - 1]},
                .m = a.size(-2),
                .n = b.size(-1),
                .k = a.size(-1),
                .keeps_sums = out.scalar_type() != a.scalar_type()};
  add_dimensions(plan.batch, out.sizes(), 0, rank - 2, ByteStrides(out, rank), a_strides,
                 b_strides);
  if (is_reduction(plan, context)) {
    multiply_by_vector(context, plan);
  } else {
    context.run(&Backend::gemm, plan);
  }
}

// Both operands are matrices or batches of them, of a dtype that GemmPlan takes.
Tensor gemm(const Tensor& a, const Tensor& b) {
  OpContext context("matmul", a);
  BTEN_CHECK(context,
             a.dim() > 1 && b.dim() > 1 && !a.is_complex() && a.scalar_type() != at::kFloat &&
                 a.scalar_type() != at::kDouble,
             "_gemm cannot take these operands; call matmul");
  Sizes sizes = check_operands(context, a, b);
  if (!context.is_meta() && is_for_onednn(a, b)) return at::matmul(a, b).contiguous();
  sizes.append({a.sym_size(-2), b.sym_size(-1)});
  Tensor out = context.allocate(sizes, a.scalar_type());
  multiply_into(context, out, a, b);
  return out;
}

// beta * self + alpha * (a @ b), rounded once: addmm, baddbmm and addmv, for the drop-in.
void add_product_into(OpContext& context, const Tensor& out, const Tensor& self, const Tensor& a,
                      const Tensor& b, const at::Scalar& beta, const at::Scalar& alpha) {
  if (!context.must_fill(out)) return;
  const Tensor sums = context.allocate(out.sym_sizes(), at::kFloat);
  b.dim() == 1 ? multiply_into(context, sums.unsqueeze(1), a, b.unsqueeze(1))
               : multiply_into(context, sums, a, b);
  if (!is_one(alpha)) PointwiseOp{MapOp::Mul, at::kFloat, {sums, alpha}}.run(context, sums);
  // As in BLAS, not even a NaN counts then.
  if (beta.equal(0)) return cast_into(context, out, sums);
  PointwiseOp{MapOp::AddScaled, at::kFloat, {sums, self}, {to_element(context, beta, at::kFloat)}}
      .run(context, out);
}

Sizes check_addends(const OpContext& context, const Tensor& self, const Tensor& a,
                    const Tensor& b) {
  const bool is_narrow = a.scalar_type() == at::kHalf || a.scalar_type() == at::kBFloat16;
  BTEN_CHECK_SUPPORTED(context,
                       is_narrow && !a.is_cuda() && a.dim() > 1 && (b.dim() > 1 || a.dim() == 2),
                       "expected matrices of 16-bit floats on the CPU");
  Sizes sizes = check_operands(context, a, b);
  sizes.push_back(a.sym_size(-2));
  if (b.dim() > 1) sizes.push_back(b.sym_size(-1));
  context.check_same_dtype(a, self, "self");
  context.check_device(self, "self");
  BTEN_CHECK(context, expect_equal(broadcast(context, self.sym_sizes(), sizes), sizes), "shape ",
             self.sym_sizes(), " cannot be added to a product of shape ", SymIntArrayRef(sizes));
  return sizes;
}

Tensor add_product(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
                   const at::Scalar& alpha) {
  OpContext context("addmm", a);
  Tensor out = context.allocate(check_addends(context, self, a, b), a.scalar_type());
  add_product_into(context, out, self, a, b, beta, alpha);
  return out;
}

// The product is complete before `self` is written, so its factors may lie there.
void add_product_(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
                  const at::Scalar& alpha) {
  OpContext context("addmm_", a);
  const Sizes sizes = check_addends(context, self, a, b);
  BTEN_CHECK(context, expect_equal(self.sym_sizes(), sizes), "a product of shape ",
             SymIntArrayRef(sizes), " cannot be added in place to shape ", self.sym_sizes());
  check_writable(context, self, IfExpanded::Refuse);
  add_product_into(context, self, self, a, b, beta, alpha);
}

Tensor matmul(const Tensor& self, const Tensor& other) {
  const OpContext context("matmul", self);
  Sizes sizes = check_operands(context, self, other);
  check_storage("matmul", "self", self);
  check_storage("matmul", "other", other);
  if (always_uses_blas(self)) return at::matmul(self, other).resolve_conj();
  if (self.is_complex()) {
    const auto widened = [](const Tensor& x) { return call("cast", x, at::kComplexFloat); };
    return call("cast", at::matmul(widened(self), widened(other)), self.scalar_type());
  }
  if (self.dim() > 1) sizes.push_back(self.sym_size(-2));
  if (other.dim() > 1) sizes.push_back(other.sym_size(-1));
  Tensor a = self.dim() == 1 ? self.unsqueeze(0) : self;
  const Tensor b = other.dim() == 1 ? other.unsqueeze(1) : other;
  // One tall product, so that the gradient of `other` is not a batch to be summed.
  if (b.dim() == 2) a = call("flatten.using_ints", a, 0, -2);
  return at::_unsafe_view_symint(call("_gemm", a, b), sizes);
}

// a @ b, laid out like the operand whose gradient it is, as in aten. The gradient of a transposed
// weight then accumulates without a copy.
Tensor product_like(const AutogradContext& saved, const char* operand, const Tensor& a,
                    const Tensor& b) {
  const bool transposes = saved.shapes_of(operand)[0].is_column_major;
  return transposes ? call("matmul", b.mT(), a.mT()).mT() : call("matmul", a, b);
}

c10::IValue gemm_self_gradient(const AutogradContext& saved, const Tensor& grad) {
  return product_like(saved, "self", grad, saved.tensor("other").mT());
}

c10::IValue gemm_other_gradient(const AutogradContext& saved, const Tensor& grad) {
  return product_like(saved, "other", saved.tensor("self").mT(), grad);
}

Tensor gemm_tangent(const AutogradContext& saved) {
  return product_rule(saved, "_gemm", "self", "other");
}

const Derivative kGemm{
    {{"self", {"other"}, gemm_self_gradient}, {"other", {"self"}, gemm_other_gradient}},
    gemm_tangent};

bool lacks_native_product(const Tensor& a) {
  const ScalarType type = a.scalar_type();
  return a.is_cpu() && (type == at::kHalf || type == at::kBFloat16) && !has_native_product(type);
}

bool have_ranks(const Tensor& a, const Tensor& b, int64_t rank, int64_t other_rank) {
  return a.dim() == rank && b.dim() == other_rank && (rank == 2 || a.size(0) == b.size(0));
}

// mv, mm or bmm, of a dtype that bten never hands back to torch's BLAS.
template <int Rank, int OtherRank = Rank>
bool is_own_product(Arguments arguments) {
  const Tensor &a = arguments[0].toTensor(), &b = arguments[1].toTensor();
  const ScalarType type = a.scalar_type();
  const bool is_own =
      at::isIntegralType(type, true) || at::isFloat8Type(type) || lacks_native_product(a);
  return is_own && have_ranks(a, b, Rank, OtherRank);
}

// addmv, addmm or baddbmm(self, a, b, beta, alpha). With an alpha of 0, aten may not read a or b.
template <int Rank, int OtherRank = Rank>
bool adds_own_product(Arguments arguments) {
  const Tensor &a = arguments[1].toTensor(), &b = arguments[2].toTensor();
  const at::Scalar beta = arguments[3].toScalar(), alpha = arguments[4].toScalar();
  return lacks_native_product(a) && have_ranks(a, b, Rank, OtherRank) && !beta.isComplex() &&
         !alpha.isComplex() && !alpha.equal(0);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(bten, library) {
  declare(library, {.form = kernel<gemm>("_gemm(Tensor self, Tensor other) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kGemm,
                    .autocast = kNoAutocast,
                    .batching = "broadcasting",
                    .overrides = {"matmul",
                                  {{{"mm", "mm.out"}, is_own_product<2>},
                                   {{"bmm", "bmm.out"}, is_own_product<3>}}}});

  declare(library,
          {.form = kernel<add_product>("_add_product(Tensor self, Tensor a, Tensor b, Scalar "
                                       "beta=1, Scalar alpha=1) -> Tensor"),
           .variants = in_place<add_product_>("_add_product_(Tensor(a!) self, Tensor a, Tensor b, "
                                              "Scalar beta=1, Scalar alpha=1) -> ()"),
           .autograd = kNotDifferentiable,
           .autocast = kNoAutocast,
           .batching = BatchingRule::loop("only the drop-in calls it"),
           .overrides = {"matmul",
                         {{{"addmm", "addmm_", "addmm.out"}, adds_own_product<2>},
                          {{"baddbmm", "baddbmm_", "baddbmm.out"}, adds_own_product<3>},
                          {{"addmv", "addmv_", "addmv.out"}, adds_own_product<2, 1>}}}});

  declare(library, {.form = composite<matmul>("matmul(Tensor self, Tensor other) -> Tensor"),
                    .variants = kNoVariants,
                    .autograd = kFromItsCalls,
                    .autocast = {Autocast::Lower, Autocast::Lower},
                    .batching = kFromItsCalls,
                    .overrides = {"matmul", {{{"mv", "mv.out"}, is_own_product<2, 1>}}}});
}

}  // namespace bten::ops
