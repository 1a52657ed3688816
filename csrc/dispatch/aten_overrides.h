// Which of aten's kernels the drop-in replaces, and with what.
#pragma once

#include <ATen/core/stack.h>

#include <span>
#include <string>
#include <vector>

namespace bten::ops {

struct Route {
  using Accepts = bool (*)(std::span<const c10::IValue> arguments);
  using Rewrite = void (*)(torch::jit::Stack& arguments);

  std::string name;  // what only= and exclude= call it
  std::string aten;
  // Returns the result or writes it where aten does. If aten has an `out` and this does not, its
  // result is delivered there.
  std::string bten;
  Accepts accepts = nullptr;  // false to leave the call to aten
  // Turns a copy of aten's arguments into bten's. Those past the end of its schema are then
  // dropped.
  Rewrite rewrite = nullptr;
};

const std::vector<Route>& routes();

}  // namespace bten::ops
