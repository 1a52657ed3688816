// Defines an operator for every dispatch key from its schema and one driver.
#pragma once

#include <torch/library.h>

#include "dispatch/autocast.h"
#include "dispatch/derivative.h"

namespace bten::ops {

// An operator's name, as a template argument.
template <size_t Size>
struct Name {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Name(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size];
};

struct Traits {
  const Derivative* derivative = nullptr;
  Autocast cpu_autocast = Autocast::None;
  Autocast cuda_autocast = Autocast::None;
  // python/bten/_fakes.py then stands in for the Meta kernel.
  bool size_depends_on_data = false;
};

// The function that serves CPU, CUDA and Meta, and the schema that its C++ signature implies.
struct Driver {
  c10::KernelFunction kernel;
  c10::FunctionSchema signature;
};

void define_with(torch::Library& library, const std::string& schema, const Driver& driver,
                 const Traits& traits);

// If the schema writes to an argument, `Function` returns nothing.
template <auto Function>
void define(torch::Library& library, const std::string& schema, const Traits& traits = {}) {
  using Signature = std::remove_pointer_t<decltype(Function)>;
  define_with(library, schema,
              {c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(Function)),
               c10::inferFunctionSchemaFlattenedReturns<Signature>()},
              traits);
}

// `Function` only calls other operators, which bring their derivatives, Meta kernels and vmap
// rules.
template <auto Function>
void define_composite(torch::Library& library, const std::string& schema) {
  library.def(torch::schema(schema.c_str()),
              torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(Function)),
              {at::Tag::pt2_compliant_tag});
  library.impl(schema.substr(0, schema.find('(')).c_str(),
               c10::DispatchKey::FuncTorchBatchedDecomposition, TORCH_FN(Function));
}

}  // namespace bten::ops
