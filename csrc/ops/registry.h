// Defines an operator for every dispatch key from its schema and one driver.
#pragma once

#include <torch/library.h>

#include "ops/autocast.h"
#include "ops/derivative.h"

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

void define_with(torch::Library& library, const std::string& schema, torch::CppFunction (*driver)(),
                 const Traits& traits);

// `Driver` serves CPU, CUDA and Meta. If the schema writes to an argument, it returns nothing.
template <auto Driver>
void define(torch::Library& library, const std::string& schema, const Traits& traits = {}) {
  define_with(
      library, schema, [] { return torch::CppFunction(TORCH_FN(Driver)); }, traits);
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
