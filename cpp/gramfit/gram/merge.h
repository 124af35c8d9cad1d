// Grams add.
#pragma once

#include <span>

#include "gramfit/gram/gram.h"

namespace gramfit {

/// The Gram of all the parts' rows, about their joint mean. The parts are faithful Grams of the
/// same variables, at least one of them has rows, and `terms` is a prefix of each one's terms.
Gram merge(std::span<const Gram* const> parts, const std::shared_ptr<const Terms>& terms,
           const Workers& workers);

}  // namespace gramfit
