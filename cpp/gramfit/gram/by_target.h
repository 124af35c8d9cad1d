// One pass can sum many targets that are then solved apart, each with a penalty of its own.
#pragma once

#include "gramfit/gram/gram.h"

namespace gramfit {

/// For each target, the Gram of the terms and that target alone.
std::vector<Gram> by_target(const Gram& gram);

}  // namespace gramfit
