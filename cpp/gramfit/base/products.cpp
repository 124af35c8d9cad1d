#include "gramfit/base/products.h"

namespace gramfit {

Matrix<Dd> times_by_lanes(const Matrix<Dd>& a, const Matrix<Dd>& b) {
  const auto lanes = [data = a.data(), stride = a.rows()](Index i, Index k) {
    const Dd* top = data + i + k * stride;
    const auto [high, low] = load_columns<double, 2>(
        [=](Index lane) { return reinterpret_cast<const std::byte*>(top + lane); });
    return Twofold<Vec>(high, low);
  };
  return times_by_lanes(a.rows(), lanes, b);
}

}  // namespace gramfit
