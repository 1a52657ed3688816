// Which of aten's kernels the drop-in replaces, and with what.
#pragma once

#include <ATen/core/stack.h>

#include <span>
#include <string>
#include <vector>

namespace bten::ops {

struct Route {
  // False to leave the call to aten. It may spell out a default, since aten may get the arguments
  // too. Those past the end of bten's schema are dropped afterwards.
  using Adapt = bool (*)(std::span<c10::IValue> arguments);

  std::string name;  // what only= and exclude= call it
  std::string aten;
  // Returns the result or writes it where aten does. If aten has an `out` and this does not, its
  // result is copied there.
  std::string bten;
  Adapt adapt = nullptr;
};

const std::vector<Route>& routes();

}  // namespace bten::ops
