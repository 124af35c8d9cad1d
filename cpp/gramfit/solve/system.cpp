#include "gramfit/solve/system.h"

#include "gramfit/solve/rounding_bound.h"

namespace gramfit {
namespace {

template <class Scalar>
Coordinates<Scalar> coordinates_of(const Gram& gram, const Objective& objective) {
  const bool none_held = objective.intercept && gram.basis.terms->complete();
  const VectorXd sizes = none_held ? VectorXd() : gram.sums.norms() + Tolerance::of(gram).errors;
  if constexpr (kIsBig<Scalar>) return {gram.basis, objective, sizes};
  return {gram.basis, objective, sizes, gram.baseline};
}

}  // namespace

template <class Scalar>
System<Scalar>::System(const Gram& gram, const Objective& objective)
    : coordinates(coordinates_of<Scalar>(gram, objective)), gram_(&gram) {
  if constexpr (kIsBig<Scalar>) {
    summed_ = gram.own_sums<Big>();
  } else {
    summed_ = {std::shared_ptr<void>(), &gram.sums};  // borrowed
  }
  Sparse<Scalar> penalty;
  if (penalised()) {
    // On a column of minute values the penalty's square could overflow: shrink such columns.
    constexpr double kLargest = 1e100;
    penalty = coordinates.penalty_rows();
    const VectorXd sizes = magnitudes(penalty, VectorXd::Ones(penalty.rows()));
    const auto scaling = [&](int sign) {
      return build_sparse<Scalar>(sizes.size(), sizes.size(), [&](Index j, auto emit) {
        const bool large = j < unknowns() && sizes[j] > 1;
        emit(j, scaled(1.0, large ? sign * normalising_exponent(sizes[j]) : 0));
      });
    };
    dwarfed_ = sizes.head(unknowns()).maxCoeff() > kLargest;
    if (dwarfed_) {
      coordinates.substitute(scaling(1), scaling(-1));
      penalty = coordinates.penalty_rows();
    }
  }
  if (coordinates.to_summed) changed_ = summed_->transformed(*coordinates.to_summed);
  if (!penalised()) return;
  if (!changed_) {
    changed_ = {large_matrix<Scalar>(summed_->terms(), summed_->columns())};
    *changed_ = *summed_;
  }
  changed_->add_rows(penalty);
}

template <class Scalar>
Tolerance System<Scalar>::tolerance() const {
  if (penalised()) return {VectorXd::Zero(unknowns())};
  Tolerance tolerance = Tolerance::of(*gram_);
  if (coordinates.to_summed)
    tolerance.errors = magnitudes(*coordinates.to_summed, tolerance.errors);
  return tolerance;
}

template <class Scalar>
Tolerance::Sharper<Scalar> System<Scalar>::sharper() const {
  if (gram_->rounding.resolution > 0) return {};
  return [this, bound = std::optional<RoundingBound<Scalar>>()](const auto&... column) mutable {
    if (!bound) bound.emplace(*gram_, coordinates);
    return (*bound)(column...);
  };
}

template <class Scalar>
Vector<Scalar> System<Scalar>::residual_squares(const Working<Scalar>& x) const {
  if (!coordinates.to_summed) return summed_->residual_squares(x);
  return summed_->residual_squares(map_coefficients(*coordinates.to_summed, x));
}

template <class Scalar>
Vector<Scalar> System<Scalar>::penalties(const Raw<Scalar>& raw) const {
  const Objective& objective = coordinates.objective;
  const std::vector<int> exponents = gram_->basis.column_exponents();
  const Scalar root = square_root(Scalar(objective.l2));
  Vector<Scalar> roots = Vector<Scalar>::Zero(raw.rows());
  for (Index t = objective.penalize_intercept ? 0 : 1; t < raw.rows(); ++t) {
    roots[t] = scaled(root, exponents[t] + gram_->basis.weight_exponent);
  }
  Vector<Scalar> parts;
  return Vector<Scalar>::NullaryExpr(raw.cols(), [&](Index k) {
    parts = roots.cwiseProduct(raw.col(k));
    return dot(parts.data(), parts.data(), parts.size());
  });
}

template class System<Dd>;
template class System<Big>;

}  // namespace gramfit
