// The Gram of the same rows when their categorical columns turn out to have further levels.
#pragma once

#include "gramfit/gram/certified.h"

namespace gramfit {

/// Where a new feature comes from: it is `constant` plus `sign` times the sum of `count` old ones.
/// So it is an old one, or 0 for a new level, or what the old dummies leave of 1 for the level that
/// had none. Only a number stays shifted.
struct Origin {
  Index first;
  Index count;
  double sign;
  double constant;
};

CertifiedGram recoded(const CertifiedGram& gram, const std::shared_ptr<const Terms>& terms,
                      std::span<const Origin> origins, const Workers& workers);

}  // namespace gramfit
