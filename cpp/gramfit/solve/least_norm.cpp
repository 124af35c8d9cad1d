#include "gramfit/solve/least_norm.h"

#include "gramfit/solve/error.h"

namespace gramfit {

template <class Scalar>
void project_out(Matrix<Scalar> directions, Index first, Index count, Matrix<Scalar>& x) {
  // Modified Gram and Schmidt. The directions can be of any scale, so they may be all but parallel,
  // and then once is not enough.
  Vector<Scalar> reciprocals(directions.cols());
  const auto orthogonalise = [&](Scalar* v, Index earlier) {
    for (Index k = 0; k < 2 * earlier; ++k) {
      const Scalar* other = directions.col(k % earlier).data();
      const Scalar overlap = dot(other + first, v + first, count) * reciprocals[k % earlier];
      if (!is_zero(overlap)) add_multiple(v, -overlap, other, directions.rows());
    }
  };
  for (Index j = 0; j < directions.cols(); ++j) {
    Scalar* v = directions.col(j).data();
    orthogonalise(v, j);
    const Scalar length = dot(v + first, v + first, count);
    reciprocals[j] = is_zero(length) ? length : Scalar(1.0) / length;
  }
  for (Index k = 0; k < x.cols(); ++k) orthogonalise(x.col(k).data(), directions.cols());
}

template <class Scalar>
NullSpace<Scalar>::NullSpace(const Coordinates<Scalar>& coordinates, Matrix<Scalar> vectors)
    : coordinates_(&coordinates),
      working_(std::move(vectors)),
      raw_(times(coordinates.to_raw, working_, coordinates.terms())) {}

/// Unshifting adds to the dependence of two powers large multiples of those of the lower powers,
/// which would hide small entries. So each vector is first cleared of the earlier ones, by Gaussian
/// elimination on their surest entries.
template <class Scalar>
std::vector<Index> NullSpace<Scalar>::clean(const VectorXd& slack, const VectorXd& unit_errors) {
  const Index terms = raw_.rows();
  const Index unknowns = working_.rows();
  const auto at_shift = coordinates_->basis().template from_raw<Scalar>();
  MatrixXd errors(terms, raw_.cols());
  std::vector<Index> pivots(raw_.cols());
  std::vector<bool> involved(terms);
  for (Index c = 0; c < raw_.cols(); ++c) {
    const auto size = [&](Index t) { return std::abs(rounded(raw_(t, c))); };
    errors.col(c) = slack[c] * unit_errors +
                    kSignificance * kRoundoff<Scalar> *
                        row_magnitudes(coordinates_->to_raw, &working_(0, c), unknowns, terms);
    for (Index e = 0; e < c; ++e) {
      const Index pivot = pivots[e];
      if (pivot == 0 || is_zero(raw_(pivot, c))) continue;
      if (size(pivot) <= errors(pivot, c)) continue;
      const Scalar multiple = raw_(pivot, c) / raw_(pivot, e);
      errors.col(c) += std::abs(rounded(multiple)) * errors.col(e) +
                       errors(pivot, c) / std::abs(rounded(raw_(pivot, e))) *
                           raw_.col(e).template cast<double>().cwiseAbs();
      add_multiple(&raw_(0, c), -multiple, &raw_(0, e), terms);
      add_multiple(&working_(0, c), -multiple, &working_(0, e), unknowns);
      raw_(pivot, c) = 0.0;
    }
    const bool moves_intercept = size(0) > errors(0, c);
    if (moves_intercept) involved[0] = true;
    if (!moves_intercept) raw_(0, c) = errors(0, c) = 0.0;
    double least_doubt = 1;
    for (Index t = 1; t < terms; ++t) {
      if (size(t) > errors(t, c)) {
        if (errors(t, c) <= least_doubt * size(t))
          least_doubt = errors(t, c) / size(t), pivots[c] = t;
        involved[t] = true;
        continue;
      }
      if (moves_intercept) {  // which takes over the entry's value at the shift
        raw_(0, c) += raw_(t, c) * at_shift.coeff(0, t);
        errors(0, c) += size(t) * std::abs(rounded(at_shift.coeff(0, t)));
      }
      raw_(t, c) = 0.0;
      errors(t, c) = 0;
    }
  }
  std::vector<Index> undetermined;
  for (Index t = 0; t < terms; ++t) {
    if (involved[t]) undetermined.push_back(t);
  }
  return undetermined;
}

template <class Scalar>
bool NullSpace<Scalar>::shorten(Working<Scalar>& x, Raw<Scalar>& raw) const {
  // The user's units, up to a common factor, and within what can be squared.
  constexpr int kWidestExponent = kIsBig<Scalar> ? 1 << 20 : 200;
  const Index terms = raw_.rows();
  std::vector<int> units = coordinates_->basis().column_exponents();
  Index last = terms - 1;
  while (last > 0 && is_zero(raw_(last, raw_.cols() - 1))) --last;
  bool within = true;
  for (Index t = 0, middle = units[last]; t < terms; ++t) {
    const Index unit = units[t] - middle;
    units[t] = static_cast<int>(std::clamp<Index>(unit, -kWidestExponent, kWidestExponent));
    if (t > 0 && units[t] != unit && (raw_.row(t).array() != Scalar(0.0)).any()) within = false;
  }
  const auto stack = [&](const Matrix<Scalar>& top, const Matrix<Scalar>& bottom) {
    return Matrix<Scalar>(
        Matrix<Scalar>::NullaryExpr(terms + bottom.rows(), top.cols(), [&](Index i, Index j) {
          return i < terms ? scaled(top(i, j), units[i]) : bottom(i - terms, j);
        }));
  };
  Matrix<Scalar> both = stack(raw, x);
  project_out(stack(raw_, working_), 1, terms - 1, both);
  for (Index k = 0; k < x.cols(); ++k) {
    for (Index t = 0; t < terms; ++t) raw(t, k) = scaled(both(t, k), -units[t]);
  }
  x = Working<Scalar>(both.bottomRows(x.rows()));
  return within;
}

template void project_out(Matrix<Big>, Index, Index, Matrix<Big>&);
template class NullSpace<Dd>;
template class NullSpace<Big>;

}  // namespace gramfit
