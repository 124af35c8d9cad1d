#include "gramfit/solve/two_stage.h"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "gramfit/solve/system.h"

namespace gramfit {
namespace {

/// Up to this many terms, Big checks a dependence among the instruments within a second.
constexpr Index kMostCheckedTerms = 200;

/// A Gram of the same rows and terms with other sums, of which the terms of one more role are
/// fitted.
template <class Scalar>
std::shared_ptr<Gram> restated(const Gram& gram, Role fitted, Sums<Scalar> sums) {
  const auto result = std::make_shared<Gram>(gram);
  result->basis.terms = gram.basis.terms->fitting(fitted);
  if constexpr (kIsBig<Scalar>) {
    result->set_exact(std::move(sums));
  } else {
    result->sums = std::move(sums);
    result->exact.reset();
    result->baseline = {};
    result->precision = std::min(gram.precision, Precision::kDoubleDouble);
  }
  return result;
}

// NOLINTBEGIN(misc-no-recursion): restated terms have no instruments

Solution solve_restated(const std::shared_ptr<const Gram>& gram, bool intercept,
                        Covariance* covariance, const Workers& workers) {
  return solve_normal_equations(gram, {.intercept = intercept}, covariance, workers);
}

/// Also tells whether a column was taken for dependent that more digits might tell apart.
template <class Scalar>
std::pair<Solution, bool> both_stages(const Gram& gram, bool intercept, Covariance* covariance,
                                      const Workers& workers) {
  const Index terms = gram.terms();
  const auto sums = gram.own_sums<Scalar>();
  const auto first = restated(gram, Role::kInstrument, *sums);
  const System<Scalar> system(*first, {.intercept = intercept});
  const Factor<Scalar> factor = system.factor(workers);
  const Matrix<Scalar> w = system.coordinates.shifted_directions(factor.w);
  const Matrix<Scalar> b = times<Scalar>(w.transpose(), sums->products);

  // A projection is a combination W·B of the columns, and has their noise besides its own.
  Sums<Scalar> projected{times<Scalar>(b.leftCols(terms).transpose(), b), sums->squares,
                         sums->noise};
  projected.mirror();
  const MatrixXd noisy_w = sums->noise.head(terms).asDiagonal() * w.template cast<double>();
  projected.noise += times<double>(noisy_w, b.template cast<double>()).colwise().norm().transpose();

  // A target's squares move only its residual sum. Once they make that the model's own, a second
  // solve judges the errors of the coefficients against the right standard errors.
  const Matrix<Scalar> fit =
      solve_restated(restated(gram, Role::kEndogenous, projected), intercept, nullptr, workers)
          .fit.template as<Scalar>();
  projected.squares += sums->residual_squares(fit) - projected.residual_squares(fit);
  Solution solution = solve_restated(restated(gram, Role::kEndogenous, std::move(projected)),
                                     intercept, covariance, workers);
  if (covariance != nullptr) {
    Shifted<Scalar> scores(times(w, times(b, covariance->root.as<Scalar>())));
    const VectorXd norms = sums->norms();
    double parts = 0;
    for (const auto column : scores.colwise())
      parts = larger(parts, combined_square(column, norms));
    covariance->scores = {std::move(scores), std::sqrt(parts)};
    covariance->basis = gram.basis;
  }
  const bool doubtful = (factor.noise.array() > 0).any() || !solution.undetermined.empty();
  return {std::move(solution), doubtful};
}

/// Calls action(the Gram's sums), in Big if it has exact ones.
template <class Action>
Solution with_own_sums(const Solution& solution, Action action) {
  if (!solution.gram) throw std::invalid_argument("the fit kept no sums");
  const Gram& gram = *solution.gram;
  return gram.exact ? action(*gram.exact) : action(*gram.own_sums<Dd>());
}

}  // namespace

std::optional<Solution> solve_two_stage(const std::shared_ptr<const Gram>& gram,
                                        const Objective& objective, bool more_passes,
                                        Covariance* covariance, const Workers& workers) {
  auto [solution, doubtful] = both_stages<Dd>(*gram, objective.intercept, covariance, workers);
  solution.gram = gram;
  if (doubtful || !solution.settled()) {
    if (more_passes) return std::nullopt;
    const Index most_terms = solution.settled() ? kMostCheckedTerms : kMaxBigTerms;
    if (gram->precision == Precision::kCertified && gram->terms() <= most_terms) {
      solution = both_stages<Big>(*gram, objective.intercept, covariance, workers).first;
      solution.gram = gram;
    }
  }
  solution.basis = gram->basis;
  return solution;
}

// NOLINTEND(misc-no-recursion)

Solution first_stage(const Solution& solution, Index term, bool instruments, bool intercept,
                     const Workers& workers) {
  return with_own_sums(solution, [&]<class Scalar>(const Sums<Scalar>& sums) {
    const Basis& basis = solution.gram->basis;
    const Index terms = sums.terms();
    // The raw term, less a shift, as a combination of the basis's terms.
    Matrix<Scalar> target = Matrix<Scalar>::Zero(terms, 1);
    each_entry(basis.from_raw<Scalar>(), term, [&](Index t, const Scalar& v) { target(t, 0) = v; });
    const double offset = rounded(target(0, 0));
    target(0, 0) -= Scalar(offset);
    const int exponent = basis.column_exponents()[term];

    Sums<Scalar> own{Matrix<Scalar>(terms, terms + 1), Vector<Scalar>(1), VectorXd(terms + 1)};
    own.products.leftCols(terms) = sums.products.leftCols(terms);
    own.products.col(terms) = times(sums.products, target);
    own.squares[0] = dot(target.data(), own.products.col(terms).data(), terms);
    own.noise.head(terms) = sums.noise.head(terms);
    own.noise[terms] = std::sqrt(combined_square(target.col(0), sums.noise));
    const auto gram =
        restated(*solution.gram, instruments ? Role::kInstrument : Role::kFitted, std::move(own));
    gram->basis.axes.resize(basis.terms->features());
    gram->basis.axes.push_back({scaled(offset, -exponent), exponent});
    Solution stage = solve_restated(gram, intercept, nullptr, workers);
    const bool cancels = stage.fit.cancels;
    stage.fit = {Shifted<Scalar>(stage.fit.as<Scalar>() - target),
                 stage.fit.needs_big() ? kInfinity : 0};
    stage.fit.cancels = cancels;
    stage.basis.axes.back().shift = 0;
    return stage;
  });
}

Solution residuals_on_instruments(const Solution& solution, bool intercept,
                                  const Workers& workers) {
  return with_own_sums(solution, [&]<class Scalar>(const Sums<Scalar>& sums) {
    const auto gram = restated(*solution.gram, Role::kInstrument,
                               sums.transformed(baseline_map<Scalar>(solution.fit.values, 1)));
    for (Index v = gram->basis.terms->features(); v < gram->basis.variables(); ++v) {
      gram->basis.axes[v].shift = 0;
    }
    return solve_restated(gram, intercept, nullptr, workers);
  });
}

}  // namespace gramfit
