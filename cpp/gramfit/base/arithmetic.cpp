#include "gramfit/base/arithmetic.h"

#include <cfloat>
#include <cmath>

#include "gramfit/base/twofold.h"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    __FINITE_MATH_ONLY__ || FLT_EVAL_METHOD != 0
#error "gramfit needs IEEE arithmetic: remove -ffast-math, -Ofast and their like from the flags"
#endif

namespace gramfit {
namespace {

/// A value that the compiler cannot know, so that it treats the expression as it does the core's.
template <class Real>
Real at_run_time(double value) {
  const volatile double hidden = value;
  return hidden - Real{};
}

double any_lane(double a) { return a; }
double any_lane(Vec a) { return a[0]; }

template <class Real>
const char* fault_in() {
  const auto given = [](double value) { return at_run_time<Real>(value); };
  const Real rest = given(1 + 0x1p-30) * given(1 - 0x1p-30) - given(1);  // 1 − 2⁻⁶⁰ rounds to 1
  if (any_lane(rest) != 0) return "fuses products with sums";
  if (any_lane(Twofold<Real>::sum(given(1), given(0x1p-60)).low) != 0x1p-60) return "reorders sums";
  if (any_lane(given(49) / 49) != 1) return "multiplies where it should divide";
  if (!std::isnan(any_lane(given(kNaN)))) return "assumes that there is no NaN";
  if (!std::isinf(any_lane(given(kInfinity)))) return "assumes that there is no infinity";
  return nullptr;
}

}  // namespace

const char* arithmetic_fault() {
  const char* const fault = fault_in<double>();
  return fault != nullptr ? fault : fault_in<Vec>();
}

}  // namespace gramfit
