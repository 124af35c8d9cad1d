// An upper triangular factor R that grows and shrinks by columns, in any precision.
#pragma once

#include <utility>
#include <vector>

#include "gramfit/base/matrix.h"

namespace gramfit {

/// x ← R⁻ᵀ·x, for the leading x.size() columns of an upper triangular R.
template <class Real>
void forward_substitute(const Matrix<Real>& r, Vector<Real>& x) {
  for (Index j = 0; j < x.size(); ++j) x[j] = (x[j] - dot(r.col(j).data(), x.data(), j)) / r(j, j);
}

/// x ← R⁻¹·x
template <class Real>
void back_substitute(const Matrix<Real>& r, Vector<Real>& x) {
  for (Index j = x.size() - 1; j >= 0; --j) {
    x[j] /= r(j, j);
    add_multiple(x.data(), -x[j], r.col(j).data(), j);
  }
}

/// Deletes a column of R, and rotates the rest back into a triangle.
template <class Real>
void delete_column(Matrix<Real>& r, Index size, Index column) {
  std::vector<std::pair<Real, Real>> rotations;
  for (Index j = column; j + 1 < size; ++j) {
    r.col(j).head(j + 2) = r.col(j + 1).head(j + 2);
    for (Index i = column; const auto& [cosine, sine] : rotations) {
      const Real upper = r(i, j);
      r(i, j) = cosine * upper + sine * r(i + 1, j);
      r(i + 1, j) = cosine * r(i + 1, j) - sine * upper;
      ++i;
    }
    const Real length = square_root(r(j, j) * r(j, j) + r(j + 1, j) * r(j + 1, j));
    rotations.emplace_back(r(j, j) / length, r(j + 1, j) / length);
    r(j, j) = length;
  }
}

}  // namespace gramfit
