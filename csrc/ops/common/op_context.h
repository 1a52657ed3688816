// One call of an operator: its name for error messages, its device, and that device's back end.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/SmallVector.h>

#include <bitset>

#include "core/backend.h"

// Raise RuntimeError and IndexError in the operator's name.
#define BTEN_CHECK(context, condition, ...) \
  TORCH_CHECK(condition, "bten::", (context).name(), ": ", __VA_ARGS__)
#define BTEN_CHECK_INDEX(context, condition, ...) \
  TORCH_CHECK_INDEX(condition, "bten::", (context).name(), ": ", __VA_ARGS__)
#define BTEN_CHECK_SUPPORTED(context, condition, ...) \
  TORCH_CHECK_NOT_IMPLEMENTED(condition, "bten::", (context).name(), ": ", __VA_ARGS__)

namespace bten::ops {

using at::ScalarType;
using at::Tensor;
using c10::SymInt;
using c10::SymIntArrayRef;
using Sizes = c10::SymDimVector;

// aten's operators differ in which they raise for the same mistake.
enum class Raises { IndexError, RuntimeError };

// An operator that only moves or casts elements takes float8_e8m0fnu too, and sees it as uint8.
enum class Takes { TwentyDtypes, ScalesToo };

constexpr Takes moving_unless(bool adds) {
  return adds ? Takes::TwentyDtypes : Takes::ScalesToo;
}

class OpContext final : public Context {
 public:
  OpContext(const char* name, c10::Device device, Takes takes = Takes::TwentyDtypes);
  // Runs on the device of `self`, which must be supported.
  OpContext(const char* name, const Tensor& self, Takes takes = Takes::TwentyDtypes);

  // For one step of this call. It has the same settings, and frees its own scratch when it goes.
  OpContext for_step() const { return {*this, Step{}}; }

  const char* name() const { return name_; }
  c10::Device device() const { return device_; }
  bool is_meta() const { return backend_ == nullptr; }
  const Backend& backend() const { return *backend_; }

  // Whether a kernel has to fill `tensor`: on Meta the rule is all there is.
  bool must_fill(const Tensor& tensor) const { return !is_meta() && tensor.numel() != 0; }

  template <class Plan>
  void run(void (*Backend::*kernel)(const Plan&, Context&), const Plan& plan) {
    (backend_->*kernel)(plan, *this);
  }

  Dtype dtype(ScalarType type) const;
  Dtype dtype(const Tensor& tensor) const { return dtype(tensor.scalar_type()); }

  // A plain strided tensor of a dtype that the operator takes.
  void check_supported(const Tensor& tensor) const;
  void check_device(const Tensor& tensor, const char* argument) const;
  // Whether `tensor` is a CPU scalar in a call on another device. Any other stray is refused.
  bool is_host_scalar(const Tensor& tensor, const char* argument) const;
  void check_same_dtype(const Tensor& self, const Tensor& other, const char* argument) const;
  // Refuses complex numbers.
  void check_has_order(ScalarType type) const;
  // The same for sorts, positions of extremes, `maximum` and `minimum`, where aten's error differs.
  void check_can_be_ranked(ScalarType type) const;

  // `dim` counted from the front; a 0-d tensor has one dimension for this purpose.
  int64_t wrap_dim(int64_t dim, int64_t rank) const;
  // A bit for each of `dims`, which must differ.
  std::bitset<kMaxRank> dim_set(at::IntArrayRef dims, int64_t rank) const;

  // Uninitialised, on this device.
  Tensor allocate(SymIntArrayRef sizes, SymIntArrayRef strides, ScalarType type) const;
  Tensor allocate(SymIntArrayRef sizes, ScalarType type) const;

  // Whether `tensor` lies in memory that this call has allocated on the CPU.
  bool allocated(const Tensor& tensor) const {
    return std::ranges::count(allocated_, tensor.storage().unsafeGetStorageImpl()) != 0;
  }

  char* scratch(int64_t bytes) override;
  [[noreturn]] void raise(const Fault& fault) override;
  [[noreturn]] void raise(Raises error, const std::string& message) const;

  Raises on_bad_index = Raises::IndexError;
  // The argument that a fault is about, where an operator has several indices.
  const char* index_name = nullptr;
  // Where a -1 is more likely a padding id that leaked than a count from the end.
  bool refuses_negative_indices = false;

 private:
  struct Step {};
  OpContext(const OpContext& whole, Step);

  const char* name_;
  c10::Device device_;
  Takes takes_;
  const Backend* backend_;
  c10::OptionalDeviceGuard guard_;
  c10::SmallVector<c10::DataPtr, 2> scratch_;
  mutable c10::SmallVector<const c10::StorageImpl*, 8> allocated_;
};

ScalarType scalar_type_of(Dtype dtype);

// A GPU loads a complex number in one access, and a misaligned access ends the process's use of it.
// torch's own tensors always pass; one over foreign memory may be aligned only to its parts.
void check_complex_alignment(const Tensor& tensor);

// Plans have one pointer type for both directions, so constness ends here.
inline char* bytes_to_read(const Tensor& tensor) {
  if (tensor.is_complex()) check_complex_alignment(tensor);
  return const_cast<char*>(static_cast<const char*>(tensor.const_data_ptr()));
}

inline char* bytes_to_write(const Tensor& tensor) {
  if (tensor.is_complex()) check_complex_alignment(tensor);
  return static_cast<char*>(tensor.mutable_data_ptr());
}

inline int width_of(const Tensor& tensor) {
  return static_cast<int>(tensor.element_size());
}

}  // namespace bten::ops
