// What has been declared, for the drop-in and for the lists that Python derives.
#pragma once

#include <string>
#include <vector>

#include "dispatch/aten_overrides.h"

namespace bten::ops {

// Names are "operator" or "operator.overload", and empty for a form that does not exist.
struct Declared {
  std::string space, name, in_place, out;
  std::string batching;  // empty for a composite
  AtenOverrides overrides;
};

const std::vector<Declared>& declared();

// The private operator that has the kernels of the writing form `name`.
std::string twin_of(const std::string& name);

}  // namespace bten::ops
