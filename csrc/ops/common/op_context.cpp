#include "ops/common/op_context.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>

#include <atomic>

#include "ops/common/shapes.h"
#include "runtime/instruction_sets.h"
#include "runtime/pages.h"

#ifdef BTEN_WITH_CUDA
#include <ATen/cuda/EmptyTensor.h>

#include "cuda/backend.h"
#endif

namespace bten::ops {

namespace {

std::atomic<const Backend*> cpu_substitute = nullptr;

const Backend* backend_for(const OpContext& context) {
  const c10::Device device = context.device();
  if (device.is_cpu()) {
    const Backend* substitute = cpu_substitute.load(std::memory_order_relaxed);
    return substitute != nullptr ? substitute : cpu::chosen_instruction_set().backend;
  }
  if (device.is_meta()) return nullptr;
  BTEN_CHECK_SUPPORTED(context, device.is_cuda(), "there is no kernel for device ", device);
#ifdef BTEN_WITH_CUDA
  return &cuda::backend();
#else
  BTEN_CHECK_SUPPORTED(context, false, "got a tensor on ", device,
                       ", but this build of bten has no CUDA kernels. Rebuild it with BTEN_CUDA=1, "
                       "a CUDA build of torch, and nvcc on the PATH.");
#endif
}

}  // namespace

OpContext::OpContext(const char* name, c10::Device device, Takes takes)
    : name_(name), device_(device), takes_(takes), backend_(backend_for(*this)) {
  if (device.is_cuda()) guard_.reset_device(device);
  deterministic = at::globalContext().deterministicAlgorithms();
}

OpContext::OpContext(const char* name, const Tensor& self, Takes takes)
    : OpContext(name, self.device(), takes) {
  check_supported(self);
}

OpContext::OpContext(const OpContext& whole, Step)
    : Context(whole),
      on_bad_index(whole.on_bad_index),
      index_name(whole.index_name),
      refuses_negative_indices(whole.refuses_negative_indices),
      name_(whole.name_),
      device_(whole.device_),
      takes_(whole.takes_),
      backend_(whole.backend_) {}

void OpContext::check_supported(const Tensor& tensor) const {
  dtype(tensor);
  BTEN_CHECK_SUPPORTED(*this, !tensor.is_nested(), "nested tensors are not supported");
  BTEN_CHECK_SUPPORTED(*this, tensor.layout() == c10::kStrided, "layout ", tensor.layout(),
                       " is not supported");
}

Dtype OpContext::dtype(ScalarType type) const {
  switch (type) {
#define BTEN_CASE(name, type, torch_name) \
  case ScalarType::torch_name: return Dtype::name;
    BTEN_FOR_EACH_DTYPE(BTEN_CASE)
#undef BTEN_CASE
    default:
      BTEN_CHECK_SUPPORTED(*this, type == at::kFloat8_e8m0fnu && takes_ == Takes::ScalesToo,
                           "dtype ", type, " is not supported");
      return Dtype::UInt8;
  }
}

ScalarType scalar_type_of(Dtype dtype) {
  switch (dtype) {
#define BTEN_CASE(name, type, torch_name) \
  case Dtype::name: return ScalarType::torch_name;
    BTEN_FOR_EACH_DTYPE(BTEN_CASE)
#undef BTEN_CASE
  }
  __builtin_unreachable();
}

void check_complex_alignment(const Tensor& tensor) {
  if (tensor.is_cpu() && cpu_substitute.load(std::memory_order_relaxed) == nullptr) return;
  TORCH_CHECK_NOT_IMPLEMENTED(
      reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % tensor.element_size() == 0,
      "bten: on a GPU, a ", tensor.scalar_type(), " tensor must be aligned to ",
      tensor.element_size(), " bytes. Copy it with view_as_complex(view_as_real(x).clone()).");
}

void OpContext::check_device(const Tensor& tensor, const char* argument) const {
  // A fake tensor's real device is hidden here; FakeTensorMode compares those itself.
  BTEN_CHECK(*this, tensor.device() == device_ || (is_meta() && tensor.is_cpu()),
             "Expected all tensors to be on the same device, but ", argument, " is on ",
             tensor.device(), " and the others are on ", device_);
}

bool OpContext::is_host_scalar(const Tensor& tensor, const char* argument) const {
  if (!device_.is_cpu() && tensor.is_cpu() && tensor.dim() == 0) return true;
  check_device(tensor, argument);
  return false;
}

void OpContext::check_same_dtype(const Tensor& self, const Tensor& other,
                                 const char* argument) const {
  BTEN_CHECK(*this, other.scalar_type() == self.scalar_type(), "expected ", argument,
             " to have the dtype of self, ", self.scalar_type(), ", but got ", other.scalar_type());
}

constexpr const char* kNoOrder = "complex numbers have no order";

void OpContext::check_has_order(ScalarType type) const {
  BTEN_CHECK_SUPPORTED(*this, !at::isComplexType(type), kNoOrder);
}

void OpContext::check_can_be_ranked(ScalarType type) const {
  TORCH_CHECK_TYPE(!BTEN_RANKING_COMPLEX_IS_TYPE_ERROR || !at::isComplexType(type), "bten::", name_,
                   ": ", kNoOrder);
  check_has_order(type);
}

int64_t OpContext::wrap_dim(int64_t dim, int64_t rank) const {
  rank = std::max<int64_t>(rank, 1);
  BTEN_CHECK_INDEX(*this, dim >= -rank && dim < rank,
                   "Dimension out of range (expected to be in range of [", -rank, ", ", rank - 1,
                   "], but got ", dim, ")");
  return dim < 0 ? dim + rank : dim;
}

std::bitset<kMaxRank> OpContext::dim_set(at::IntArrayRef dims, int64_t rank) const {
  BTEN_CHECK(*this, rank <= kMaxRank, "only tensors with up to ", kMaxRank,
             " dims are supported, but got ", rank);
  std::bitset<kMaxRank> set;
  for (const int64_t dim : dims) {
    const int64_t d = wrap_dim(dim, rank);
    BTEN_CHECK(*this, !set[d], "dim ", d, " appears multiple times in the list of dims");
    set[d] = true;
  }
  return set;
}

Tensor OpContext::allocate(SymIntArrayRef sizes, SymIntArrayRef strides, ScalarType type) const {
#ifdef BTEN_WITH_CUDA
  // In deterministic mode at::empty_strided would fill what a kernel is about to overwrite.
  if (device_.is_cuda()) {
    return at::detail::empty_strided_cuda(c10::asIntArrayRefUnchecked(sizes),
                                          c10::asIntArrayRefUnchecked(strides), type, device_);
  }
#endif
  if (!device_.is_cpu()) {
    return at::empty_strided_symint(sizes, strides, at::TensorOptions(device_).dtype(type));
  }
  Tensor tensor = at::detail::empty_strided_cpu(c10::asIntArrayRefUnchecked(sizes),
                                                c10::asIntArrayRefUnchecked(strides), type);
  advise_huge_pages(tensor.mutable_data_ptr(), tensor.nbytes());
  allocated_.push_back(tensor.storage().unsafeGetStorageImpl());
  return tensor;
}

Tensor OpContext::allocate(SymIntArrayRef sizes, ScalarType type) const {
  return allocate(sizes, contiguous_strides(sizes), type);
}

char* OpContext::scratch(int64_t bytes) {
  // The hook follows a pluggable CUDA allocator, which c10::GetAllocator does not.
  c10::Allocator* allocator = device_.is_cpu()
                                  ? c10::GetAllocator(c10::kCPU)
                                  : at::detail::getCUDAHooks().getCUDADeviceAllocator();
  // In whole cache lines, so that a block is aligned even if the allocator places it by its end.
  void* data = scratch_.emplace_back(allocator->allocate((bytes + 63) / 64 * 64)).get();
  if (device_.is_cpu()) advise_huge_pages(data, bytes);
  return static_cast<char*>(data);
}

void OpContext::raise(const Fault& fault) {
  BTEN_CHECK(*this, fault.kind != Fault::DivisionByZero,
             "ZeroDivisionError: integer division by 0");
  BTEN_CHECK(*this, fault.kind != Fault::SourceTooShort, "the mask selects ", fault.value,
             " elements, but source has only ", fault.bound);
  // Broadcast indices have no one position. It comes last, so that aten's words stay together.
  const bool has_position = index_name != nullptr || refuses_negative_indices;
  const std::string place = !has_position ? ""
                                          : c10::str(", at position ", fault.position, " of ",
                                                     index_name != nullptr ? index_name : "index");
  const std::string problem =
      fault.kind == Fault::IndexFalls ? c10::str("is less than the one before it, ", fault.bound)
      : fault.dimension < 0 ? c10::str("is out of range for a tensor of ", fault.bound, " elements")
                            : c10::str("is out of bounds for dimension ", fault.dimension,
                                       " with size ", fault.bound);
  raise(on_bad_index, c10::str("index ", fault.value, " ", problem, place));
}

void OpContext::raise(Raises error, const std::string& message) const {
  BTEN_CHECK_INDEX(*this, error != Raises::IndexError, message);
  BTEN_CHECK(*this, false, message);
}

}  // namespace bten::ops

// Sends the plans of CPU tensors to another back end, until it is called with null. It is how the
// tests run the CUDA kernels without a GPU.
extern "C" C10_EXPORT void bten_substitute_cpu_backend(const bten::Backend* backend) {
  bten::ops::cpu_substitute = backend;
}
