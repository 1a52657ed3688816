// An operator whose bits could differ from aten's is rerouted at every size, in all its forms. An
// exact one is rerouted for the inputs on which bten is no slower.
#include "ops/routes.h"

#include <ATen/core/Tensor.h>

#include "ops/arguments.h"

namespace bten::ops {

namespace {

using at::Tensor;
using Arguments = std::span<c10::IValue>;

// bten takes int32 here, but aten's refusal has to stay.
template <int Position>
bool has_int64_index(Arguments arguments) {
  return arguments[Position].toTensor().scalar_type() == at::kLong;
}

// aten ignores a 0-d mask beside other indices, refuses a lone uint8 one with one value, and warns
// in its own words.
bool has_plain_indices(Arguments arguments) {
  bool plain = true;
  for_each_tensor(arguments[1], [&](const Tensor& index) {
    const at::ScalarType type = index.scalar_type();
    plain &= type != at::kByte && (type != at::kBool || index.dim() > 0);
  });
  return plain;
}

// aten lets some indices into an empty tensor pass.
bool has_elements(Arguments arguments) {
  return arguments[0].toTensor().numel() != 0;
}

// embedding_dense_backward(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq)
bool ignores_frequency(Arguments arguments) {
  return !arguments[4].toBool() && arguments[0].toTensor().dim() > 0;
}

// `sum.IntList_out` and `mean.out` add in the dtype of `out`, unless they are given that one.
bool takes_dtype_from_out(Arguments arguments) {
  const at::ScalarType type = arguments.back().toTensor().scalar_type();
  c10::IValue& dtype = arguments[3];
  if (dtype.isNone()) dtype = type;
  return dtype.toScalarType() == type;
}

// _to_copy(self, dtype, layout, device, pin_memory, non_blocking, memory_format)
bool only_changes_dtype(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const auto format = arguments[6].toOptional<c10::MemoryFormat>();
  return !arguments[1].isNone() &&
         arguments[2].toOptional<c10::Layout>().value_or(c10::kStrided) == c10::kStrided &&
         arguments[3].toOptional<c10::Device>().value_or(self.device()) == self.device() &&
         !arguments[4].toOptional<bool>().value_or(false) &&
         format.value_or(c10::MemoryFormat::Preserve) == c10::MemoryFormat::Preserve;
}

// The clone under contiguous() and reshape(). aten copies a contiguous tensor as fast.
bool rearranges(Arguments arguments) {
  return arguments[1].toOptional<c10::MemoryFormat>() == c10::MemoryFormat::Contiguous &&
         !arguments[0].toTensor().is_contiguous();
}

// mm or bmm, of a dtype that bten never hands back to torch's BLAS.
template <int Rank>
bool is_own_product(Arguments arguments) {
  const Tensor &a = arguments[0].toTensor(), &b = arguments[1].toTensor();
  const at::ScalarType type = a.scalar_type();
  const bool is_own =
      at::isIntegralType(type, true) || at::isFloat8Type(type) || (type == at::kHalf && a.is_cpu());
  return is_own && a.dim() == Rank && b.dim() == Rank && (Rank == 2 || a.size(0) == b.size(0));
}

class Table {
 public:
  // The functional overload, and for each flag the form of the same name.
  enum Forms { Functional = 0, InPlace = 1, Out = 2, CopiedOut = 4 };

  void add(const std::string& name, const std::string& overload, int forms,
           Route::Adapt adapt = nullptr) {
    const std::string dotted = overload.empty() ? "" : "." + overload;
    const std::string out = name + (overload == "Tensor_mode" ? ".out_mode" : ".out");
    rows.push_back({name, name + dotted, name + dotted, adapt});
    if (forms & InPlace) {
      rows.push_back({name, name + "_" + dotted, "_write_" + name + "_" + dotted, adapt});
    }
    if (forms & Out) rows.push_back({name, out, "_write_" + out, adapt});
    if (forms & CopiedOut) rows.push_back({name, out, name + dotted, adapt});
  }

  std::vector<Route> rows;
};

std::vector<Route> list_routes() {
  using enum Table::Forms;
  // aten's other forms of these operators are composites that reach the ones here.
  Table table{{
      {"index_put", "_index_put_impl_", "_write_index_put_", has_plain_indices},
      {"index_copy", "index_copy", "_strict_index_copy", has_int64_index<2>},
      {"index_copy", "index_copy.out", "_strict_index_copy", has_int64_index<2>},
      {"index_copy", "index_copy_", "_write_strict_index_copy_", has_int64_index<2>},
      {"index_add", "embedding_dense_backward", "_embedding_gradient", ignores_frequency},
      {"sum", "sum.dim_IntList", "sum.dim_IntList"},
      {"sum", "sum.IntList_out", "sum.dim_IntList", takes_dtype_from_out},
      {"mean", "mean.dim", "mean.dim"},
      {"mean", "mean.out", "mean.dim", takes_dtype_from_out},
      {"cast", "_to_copy", "cast", only_changes_dtype},
      {"reshape", "clone", "_contiguous_copy", rearranges},
      {"matmul", "mm", "_gemm", is_own_product<2>},
      {"matmul", "mm.out", "_gemm", is_own_product<2>},
      {"matmul", "bmm", "_gemm", is_own_product<3>},
      {"matmul", "bmm.out", "_gemm", is_own_product<3>},
  }};
  table.add("index", "Tensor", Functional, has_plain_indices);
  table.add("index_fill", "int_Scalar", InPlace, has_int64_index<2>);
  table.add("index_fill", "int_Tensor", InPlace, has_int64_index<2>);
  table.add("put", "", InPlace, has_int64_index<1>);
  table.add("take", "", Functional, has_int64_index<1>);
  table.add("masked_fill", "Scalar", InPlace);
  table.add("masked_fill", "Tensor", InPlace);
  table.add("masked_scatter", "", InPlace);
  for (const char* name : {"flip", "masked_select", "index_select", "gather", "nonzero", "isnan",
                           "isinf", "dot", "cat"}) {
    table.add(name, "", Functional);
  }
  for (const char* name : {"index_add", "scatter_add"}) {
    table.add(name, "", InPlace | CopiedOut, has_elements);
  }
  for (const char* name : {"exp", "log", "log1p", "tan"}) table.add(name, "", InPlace | Out);
  for (const char* name : {"add", "sub", "mul", "div"}) table.add(name, "Tensor", InPlace | Out);
  table.add("div", "Tensor_mode", InPlace | Out);
  return table.rows;
}

}  // namespace

const std::vector<Route>& routes() {
  static const std::vector<Route> all = list_routes();
  return all;
}

}  // namespace bten::ops
