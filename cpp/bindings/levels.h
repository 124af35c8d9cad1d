// What the bindings of factors and of sandwiches take from the other binding files.
#pragma once

#include "bindings/bindings.h"
#include "gramfit/gram/gram.h"

namespace gramfit::bindings {

/// Views pairs of int32 codes and their number of levels, which must outlive the result.
FactorCodes to_factors(py::handle pairs);

/// A Gram of any precision as plain data, and back.
py::object gram_state(const Gram& gram);
Gram restored_gram(const py::dict& state, const TermsPtr& terms);

void bind_absorb(py::module_& module);
void bind_sandwich(py::module_& module);

}  // namespace gramfit::bindings
