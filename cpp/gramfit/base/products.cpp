#include "gramfit/base/products.h"

namespace gramfit {
namespace {

Twofold<Vec> load_lanes(const Dd* first) {
  const auto [high, low] = load_columns<double, 2>(
      [=](Index lane) { return reinterpret_cast<const std::byte*>(first + lane); });
  return {high, low};
}

}  // namespace

Dd dot(const Dd* a, const Dd* b, Index size) {
  if (size < kLanes) {
    Dd total = 0.0;
    for (Index i = 0; i < size; ++i) total = multiply_add(a[i], b[i], total);
    return total;
  }
  // The last vector overlaps the one before, and is cleared there.
  const Index last = size - kLanes;
  const Index whole = round_up(last, kLanes);
  const Vec fresh = make_vec([&](Index lane) { return last + lane >= whole ? 1.0 : 0.0; });
  const Twofold<Vec> tail = load_lanes(a + last);
  Twofold<Vec> sum = Twofold<Vec>(tail.high * fresh, tail.low * fresh) * load_lanes(b + last);
  for (Index first = 0; first < whole; first += kLooseRun * kLanes) {
    for (Index i = first; i < std::min(first + kLooseRun * kLanes, whole); i += kLanes) {
      sum = loose_multiply_add(load_lanes(a + i), load_lanes(b + i), sum);
    }
    sum = Twofold<Vec>::sum(sum.high, sum.low);
  }
  return sum_lanes(sum);
}

Matrix<Dd> times_by_lanes(const Matrix<Dd>& a, const Matrix<Dd>& b) {
  const auto lanes = [data = a.data(), stride = a.rows()](Index i, Index k) {
    return load_lanes(data + i + k * stride);
  };
  return times_by_lanes(a.rows(), lanes, b);
}

Matrix<Dd> times_by_lanes(const Sparse<Dd>& a, const Matrix<Dd>& b, Index rows) {
  Matrix<Dd> product = large_matrix<Dd>(rows, b.cols());
  std::vector<Twofold<Vec>> sums;
  for (Index next = 0; next < b.cols(); next += kLanes) {
    const Index j = std::min(next, b.cols() - kLanes);
    sums.assign(rows, Vec{});
    for (Index k = 0; k < b.rows(); ++k) {
      const auto [high, low] = load_columns<double, 2>(
          [&](Index lane) { return reinterpret_cast<const std::byte*>(&b(k, j + lane)); });
      each_entry(a, k, [&, factor = Twofold<Vec>(high, low)](Index i, Dd value) {
        sums[i] = multiply_add(broadcast(value), factor, sums[i]);
      });
    }
    for (Index lane = 0; lane < kLanes; ++lane) {
      for (Index i = 0; i < rows; ++i)
        product(i, j + lane) = {sums[i].high[lane], sums[i].low[lane]};
    }
  }
  return product;
}

}  // namespace gramfit
