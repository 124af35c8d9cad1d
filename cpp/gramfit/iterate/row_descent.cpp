#include "gramfit/iterate/row_descent.h"

#include <numeric>
#include <utility>

namespace gramfit {
namespace {

/// Below this, the scale goes into the coefficients. The running sum of the average cancels by as
/// much as the scale falls.
constexpr double kLeastRowScale = 1e-3;

/// Shuffled rows miss the cache, and are asked for this many steps ahead: about a miss's worth.
constexpr Index kStepsAhead = 8;

/// The processor follows a long row by itself, once it has been shown this much of it.
constexpr Index kMostRowPrefetch = 16 * kCacheLine;

/// The rates of so many steps are computed together, in vectors.
constexpr Index kRatesAtOnce = 1024;

template <class T>
void prefetch_items(const T* items, Index count) {
  const Index bytes = std::min<Index>(count * sizeof(T) + kCacheLine - 1, kMostRowPrefetch);
  prefetch(reinterpret_cast<std::uintptr_t>(items), bytes);
}

template <class T>
struct DenseRow {
  Eigen::Map<const Vector<T>> values;

  [[nodiscard]] double dot(const VectorXd& v) const {
    return values.template cast<double>().dot(v);
  }
  void add_to(VectorXd& v, double factor) const { v += factor * values.template cast<double>(); }
  void fetch() const { prefetch_items(values.data(), values.size()); }
  void each_column(auto visit) const {
    for (Index j = 0; j < values.size(); ++j) visit(j);
  }
};

struct SparseRow {
  std::span<const std::int32_t> columns;
  const double* values;

  [[nodiscard]] double dot(const VectorXd& v) const {
    double sum = 0;
    for (const double* value = values; const Index j : columns) sum += *value++ * v[j];
    return sum;
  }
  void add_to(VectorXd& v, double factor) const {
    for (const double* value = values; const Index j : columns) v[j] += factor * *value++;
  }
  void fetch() const {
    prefetch_items(columns.data(), std::ssize(columns));
    prefetch_items(values, std::ssize(columns));
  }
  void each_column(auto visit) const {
    for (const Index j : columns) visit(j);
  }
};

template <class T>
DenseRow<T> example_row(const DenseRows<T>& rows, Index i, Index width) {
  return {{rows.values + i * width, width}};
}

SparseRow example_row(const SparseRows& rows, Index i, Index /*width*/) {
  return {{rows.columns + rows.starts[i], rows.columns + rows.starts[i + 1]},
          rows.values + rows.starts[i]};
}

/// rate/t^power for consecutive t. Roots are several times quicker than a general power.
void fill_rates(ArrayXd& rates, double rate, double first, double power) {
  for (Index i = 0; i < rates.size(); ++i) rates[i] = first + static_cast<double>(i);
  double root = 1;
  for (int roots = 0; roots < 2 && root > power && power > 0; ++roots) {
    rates = rates.sqrt();
    root /= 2;
  }
  if (root != power) {
    for (double& value : rates) value = power == 0 ? 1 : std::pow(value, power / root);
  }
  rates = rate / rates;
}

}  // namespace

RowDescent::RowDescent(Index rows, const StepRule& rule, const VectorXd& params,
                       const VectorXd& average, double step)
    : rule_(rule),
      order_(rows),
      step_(step),
      intercept_(params[0]),
      unscaled_(params.tail(params.size() - 1)),
      paid_(VectorXd::Zero(unscaled_.size())),
      averaged_(std::max(step - rule.average_from, 0.0)) {
  std::iota(order_.begin(), order_.end(), 0);
  summed_ = averaged_ * average.tail(unscaled_.size());
  summed_intercept_ = averaged_ * average[0];
}

void RowDescent::shuffle(std::uint32_t seed) {
  std::uint32_t state = std::max(seed, 1U);
  for (std::size_t i = 0; i + 1 < order_.size(); ++i) {
    state ^= state << 13U;  // Marsaglia's xorshift
    state ^= state >> 17U;
    state ^= state << 5U;
    std::swap(order_[i], order_[i + (state & 0x7fffffffU) % (order_.size() - i)]);
  }
}

VectorXd RowDescent::params() const {
  VectorXd result(1 + unscaled_.size());
  result << intercept_, scale_ * unscaled_;
  return result;
}

VectorXd RowDescent::average() const {
  if (averaged_ == 0) return params();
  VectorXd result(1 + unscaled_.size());
  result << summed_intercept_, summed_ + summed_scales_ * unscaled_;
  return result / averaged_;
}

void RowDescent::fold_scale() {
  summed_ += std::exchange(summed_scales_, 0) * unscaled_;
  unscaled_ *= std::exchange(scale_, 1);
  squares_ = unscaled_.squaredNorm();
  absolutes_ = unscaled_.lpNorm<1>();
}

template <class Row>
void RowDescent::move(const Row& row, double length) {
  row.add_to(unscaled_, length / scale_);
  if (summed_scales_ > 0) row.add_to(summed_, -summed_scales_ * length / scale_);
}

template <class Row>
void RowDescent::pay_l1(const Row& row) {
  row.each_column([&, owed = owed_, scale = scale_, inverse = 1 / scale_, past = summed_scales_,
                   unscaled = unscaled_.data(), paid = paid_.data(),
                   summed = summed_.data()](Index j) {
    const double before = unscaled[j];
    const double down = std::max(before - (owed + paid[j]) * inverse, 0.0);
    const double up = std::min(before + (owed - paid[j]) * inverse, 0.0);
    const double after = (before > 0 ? down : 0) + (before < 0 ? up : 0);
    unscaled[j] = after;
    paid[j] += scale * (after - before);
    summed[j] -= past * (after - before);
  });
}

template <class Features>
std::pair<double, double> RowDescent::pass(const Features& features, const Examples& examples,
                                           double rate, const Workers& workers) {
  constexpr bool kSparse = std::is_same_v<Features, SparseRows>;
  const Index rows = std::ssize(order_);
  const auto row_at = [&](Index i) { return example_row(features, i, unscaled_.size()); };
  const auto count_norms = [&]([[maybe_unused]] const auto& row, double sign) {
    if constexpr (kSparse) {
      row.each_column([&](Index j) {
        squares_ += sign * square(unscaled_[j]);
        absolutes_ += sign * std::abs(unscaled_[j]);
      });
    } else if (sign > 0) {
      squares_ = rule_.l2 > 0 ? unscaled_.squaredNorm() : 0;
      absolutes_ = rule_.l1 > 0 ? unscaled_.lpNorm<1>() : 0;
    }
  };

  fold_scale();
  ArrayXd rates(std::min(rows, kRatesAtOnce));
  double loss = 0;
  double penalty = 0;
  Index steps = 0;
  for (Index position = 0, slot = rates.size(); position < rows; ++position) {
    if (position + kStepsAhead < rows) {
      const Index next = order_[position + kStepsAhead];
      row_at(next).fetch();
      prefetch(reinterpret_cast<std::uintptr_t>(examples.targets + next));
    }
    const Index i = order_[position];
    if (examples.held_out != nullptr && examples.held_out[i]) continue;
    if (slot == rates.size()) {
      workers.poll();
      fill_rates(rates, rate, step_ + rule_.delay, rule_.power);
      slot = 0;
    }
    const double eta = rates[slot++];
    const auto row = row_at(i);
    const double residual = examples.targets[i] - (scale_ * row.dot(unscaled_) + intercept_);
    loss += square(residual) / 2;
    penalty += scale_ * (rule_.l2 * scale_ * squares_ / 2 + rule_.l1 * absolutes_);

    scale_ *= std::max(1 - eta * rule_.l2, 0.0);
    if (scale_ < kLeastRowScale) fold_scale();
    const double length = eta * residual * (examples.weights != nullptr ? examples.weights[i] : 1);
    count_norms(row, -1);
    move(row, length);
    intercept_ += rule_.intercept_rate * length;
    if (rule_.l1 > 0) {
      owed_ += eta * rule_.l1;
      pay_l1(row);
    }
    count_norms(row, 1);

    if (step_ >= rule_.average_from) {
      summed_scales_ += scale_;
      summed_intercept_ += intercept_;
      ++averaged_;
    }
    ++step_;
    ++steps;
  }
  return {loss / static_cast<double>(steps), penalty / static_cast<double>(steps)};
}

std::pair<double, double> RowDescent::epoch(const Examples& examples, double rate,
                                            const Workers& workers) {
  return std::visit([&](const auto& features) { return pass(features, examples, rate, workers); },
                    examples.features);
}

}  // namespace gramfit
