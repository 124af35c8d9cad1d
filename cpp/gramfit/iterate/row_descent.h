// Stochastic gradient descent with one step for each row, as scikit-learn's SGDRegressor defines
// it.
//
// A row (x, y) of weight w moves the coefficients by −η·(w·(x·c + b − y)·x + l2·c). The L1 penalty
// is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009): each coefficient that the row touches is
// pulled towards zero by what it has been owed so far, and stops there. A step costs the row's
// non-zeros, since the shrinking and the averaging act on scalars (Bottou, 2012).
#pragma once

#include <span>
#include <variant>

#include "gramfit/base/matrix.h"
#include "gramfit/base/parallel.h"

namespace gramfit {

/// A C-ordered array. Rows are visited at random, so each must lie in one piece.
template <class T>
struct DenseRows {
  const T* values;
};

/// Compressed sparse rows, in which no row holds a column twice.
struct SparseRows {
  const std::int64_t* starts;
  const std::int32_t* columns;
  const double* values;
};

struct Examples {
  std::variant<DenseRows<double>, DenseRows<float>, SparseRows> features;
  const double* targets;
  const double* weights;  ///< or null
  const bool* held_out;   ///< rows that make no step; or null
};

struct StepRule {
  double l2;
  double l1;
  double intercept_rate;  ///< the intercept's step, as a share of a coefficient's; 0 holds it still
  double power;           ///< step t, counted from 1, has the rate η = rate/(t + delay)^power
  double delay;
  double average_from;  ///< the first step that enters the average; infinite for none
};

/// A run over one set of rows. Parameters are the intercept and then the coefficients.
class RowDescent {
 public:
  RowDescent(Index rows, const StepRule& rule, const VectorXd& params, const VectorXd& average,
             double step);

  /// Reorders the rows as scikit-learn does, so that a seed gives the same run in both.
  void shuffle(std::uint32_t seed);

  /// One pass. Returns the means of ½r² and of the penalty, each taken before a row's step.
  std::pair<double, double> epoch(const Examples& examples, double rate, const Workers& workers);

  [[nodiscard]] VectorXd params() const;
  [[nodiscard]] VectorXd average() const;

 private:
  template <class Features>
  std::pair<double, double> pass(const Features& features, const Examples& examples, double rate,
                                 const Workers& workers);
  template <class Row>
  void move(const Row& row, double length);
  template <class Row>
  void pay_l1(const Row& row);
  void fold_scale();

  StepRule rule_;
  std::vector<Index> order_;
  double step_;

  double intercept_;
  double scale_ = 1;
  VectorXd unscaled_;     // the coefficients are scale_ times these
  double squares_ = 0;    // of those, for the penalty
  double absolutes_ = 0;  // likewise

  double owed_ = 0;  // the L1 pull that a coefficient would have had by now
  VectorXd paid_;    // the signed pull that each has had

  // The sum of the coefficients over the averaged steps is summed_ + summed_scales_·unscaled_.
  VectorXd summed_;
  double summed_scales_ = 0;
  double summed_intercept_ = 0;
  double averaged_;
};

}  // namespace gramfit
