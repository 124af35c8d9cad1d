#include "gramfit/many/ranges.h"

#include <mutex>
#include <stdexcept>

#include "gramfit/many/segment.h"
#include "gramfit/model/covariance.h"
#include "gramfit/solve/exact.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

/// From this many values on, a range by itself is quicker through least_squares(), in float64.
constexpr Index kLargeRange = 16'384;

/// From this many on, it is worth all the threads.
constexpr Index kHugeRange = 2'000'000;

/// From this many columns on, so is a window of up to four times as many rows: the lanes factor in
/// double-double.
constexpr Index kManyColumns = 48;

/// Rows and ranges in one task, times the squared number of columns.
constexpr Index kTaskSize = 300'000;

using RowMajorMap =
    Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

struct Job {
  const Table& table;
  const Ranges& ranges;
  Basis raw;
  const Objective& objective;
  const RangeFits& out;

  [[nodiscard]] RowMajorMap block(double* array, Index slot) const {
    return {array + slot * raw.terms->size() * raw.targets(), raw.terms->size(), raw.targets()};
  }

  /// Fits one range by the exact solver.
  void refit(Index range, const Workers& workers) const {
    const Index slot = ranges.slot(range);
    try {
      const Solution solution =
          least_squares(table, ranges[range], raw.terms, objective, false, workers);
      out.status[slot] = !solution.undetermined.empty() && objective.l2 == 0
                             ? Status::kRankDeficient
                         : solution.digits < kPromisedDigits ? Status::kOutOfRange
                                                             : Status::kOk;
      if (out.status[slot] != Status::kOutOfRange) write(slot, solution, workers);
    } catch (const std::range_error&) {
      out.status[slot] = Status::kOutOfRange;
    }
  }

  void write(Index slot, const Solution& solution, const Workers& workers) const {
    const Index size = raw.terms->size();
    const Index targets = raw.targets();
    block(out.params, slot) = solution.params;
    VectorXd::Map(out.r2 + slot * targets, targets) =
        solution.r2(objective.intercept || spans_constant(solution, workers));
    Covariance covariance;
    if (objective.l2 == 0) {
      covariance = classical_covariance(solution.gram, objective, workers);
      const Index freedom = solution.rows - covariance.root.values.cols();
      block(out.errors, slot) = params_root(covariance)
                                    .rowwise()
                                    .hypotNorm()
                                    .lazyProduct(solution.residual_norms.transpose() /
                                                 (freedom > 0 ? std::sqrt(freedom) : kNaN));
      block(out.params, slot)(solution.undetermined, Eigen::indexing::all).setConstant(kNaN);
    }
    if (out.shifts == nullptr) return;
    const std::vector<int> exponents = solution.basis.column_exponents();
    for (Index v = 0; v < raw.variables(); ++v)
      out.shifts[slot * raw.variables() + v] = solution.basis.axes[v].shift;
    const Matrix<Dd>& unknown = covariance.unknown.values;
    for (Index t = 0; t < size; ++t) {
      out.unknown[slot * size + t] = unknown.size() > 0 ? scaled(unknown(t, 0), exponents[t]) : 0.0;
      for (Index k = 0; k < targets; ++k) {
        out.shifted[(slot * size + t) * targets + k] =
            scaled(solution.fit.values(t, k), exponents[t] - exponents[size + k]);
      }
    }
  }

  void write_failure(Index slot) const {
    block(out.params, slot).setConstant(kNaN);
    block(out.errors, slot).setConstant(kNaN);
    std::fill_n(out.r2 + slot * raw.targets(), raw.targets(), kNaN);
    const Index size = raw.terms->size() * raw.targets();
    if (out.shifts != nullptr) std::fill_n(out.shifted + slot * size, size, kNaN);
  }

  /// Runs action(first, end) on the segments that begin among ranges from..to − 1.
  template <class Action>
  void each_segment(Index from, Index to, Action action) const {
    for (Index first = from; first < to;) {
      Index end = first + 1;
      if (ranges.count(first) >= ranges.min_rows) {
        while (end < ranges.size() && ranges.starts[end] < ranges.ends[first]) ++end;
        action(first, end);
      }
      first = end;
    }
  }

  [[nodiscard]] bool alone_with(Index values, Index first, Index end) const {
    return end == first + 1 && ranges.count(first) * raw.columns() >= values;
  }

  [[nodiscard]] bool quicker_one_by_one(Index first, Index end) const {
    return alone_with(kLargeRange, first, end) || raw.terms->instrumented() ||
           (raw.columns() >= kManyColumns && ranges.count(end - 1) <= 4 * raw.columns());
  }
};

/// Double-double sums can hide a difference only beside rows that outweigh it by 10¹⁵. A moderate
/// spread is far from that, in units of a typical value or of an integer's step, weights allowed
/// for.
FeatureLimits feature_limits(const Table& table, Rows rows) {
  constexpr double kModerate = 1e9;
  std::array<Index, kTileRows> picks{};
  const Rounding sample = measure_rounding(table, spread_sample(rows, picks), {});
  double range = 1;
  if (table.weights && rows.count > 0) {
    VectorXd weights(rows.count);
    table.weights->read(rows, Destination::plain(weights.data()));
    range = std::sqrt(weights.maxCoeff() / weights.minCoeff());
  }
  FeatureLimits limits{table.feature_rounding(), sample.units, sample.units};
  for (Index f = 0; const Field& field : table.features) {
    const double step = field.kind == Field::Kind::kFloat ? kInfinity : field.tick.high;
    for (const Index end = f + field.width; f < end; ++f) {
      limits.typical_sizes[f] = sample.typical_size(f);
      limits.moderate_spreads[f] = kModerate / range * std::min(step, sample.typical_size(f));
    }
  }
  return limits;
}

}  // namespace

void fit_ranges(const Table& table, const Ranges& ranges, const std::shared_ptr<const Terms>& terms,
                const Objective& objective, const RangeFits& out, const Workers& workers) {
  const Job job{table, ranges, Basis::raw(terms, total_width(table.targets)), objective, out};
  check_values(table, table.all(), workers);
  std::fill_n(out.status, ranges.size(), Status::kTooFewRows);

  // Tasks begin where segments do, so that no window is summed twice.
  std::vector<Index> bounds{0};
  job.each_segment(0, ranges.size(), [&](Index first, Index end) {
    if (job.alone_with(kHugeRange, first, end)) job.refit(first, workers);
    const Index size = ranges.ends[end - 1] - ranges.starts[bounds.back()] + end - bounds.back();
    if (size * job.raw.columns() * job.raw.columns() >= kTaskSize) bounds.push_back(end);
  });
  bounds.push_back(ranges.size());

  const FeatureLimits limits = feature_limits(table, ranges.rows);
  std::once_flag ranked;
  Index whole_rank = 0;
  share(workers, std::ssize(bounds) - 1, [&](Tasks& tasks) {
    const Workers own = tasks.own_thread();
    const auto refit = [&](Index range) {
      own.poll();
      job.refit(range, own);
    };
    FeatureLimits own_limits = limits;
    own_limits.whole_rank = [&] {
      std::call_once(ranked, [&] {
        const CertifiedGram all(table, ranges.rows, terms, {workers.threads, own.interrupt});
        whole_rank = solve(all, {.intercept = objective.intercept}, own).rank + objective.intercept;
      });
      return whole_rank;
    };
    LaneSolver solver(job.raw, objective, own_limits, ranges, out, refit);
    // The lanes hold a coefficient at 0 by leaving its column out, which a shift would spoil.
    SegmentSummer summer(table, ranges, job.raw, objective.intercept && terms->complete());
    while (tasks.next()) {
      const Index from = bounds[tasks.index()];
      const Index to = bounds[tasks.index() + 1];
      job.each_segment(from, to, [&](Index first, Index end) {
        if (!job.quicker_one_by_one(first, end)) return summer.queue(first, end, solver, own);
        for (Index range = first; range < end && !job.alone_with(kHugeRange, first, end); ++range) {
          if (ranges.count(range) >= ranges.min_rows) refit(range);
        }
      });
      solver.flush();
      for (Index range = from; range < to; ++range) {
        const Index slot = ranges.slot(range);
        if (out.status[slot] == Status::kTooFewRows || out.status[slot] == Status::kOutOfRange) {
          job.write_failure(slot);
        }
      }
    }
  });
}

void predict_ranges(const Table& table, const Index* codes,
                    const std::shared_ptr<const Terms>& terms, const double* shifts,
                    const Dd* shifted, const Dd* unknown, Eigen::Ref<MatrixXd> out,
                    const Workers& workers) {
  const Basis raw = Basis::raw(terms, out.cols());
  const Design design(table, raw);
  const Workers useful = workers.for_cycles(static_cast<double>(10 * table.rows * terms->size()));
  share(useful, ceil_divide(table.rows, kTileRows), [&](Tasks& tasks) {
    Tile<Dd> tile(kTileRows, design.columns());
    Vector<Dd> z = Vector<Dd>::Ones(terms->size());
    while (tasks.next()) {
      const Rows rows = table.all().slice(tasks.index() * kTileRows, kTileRows);
      design.read(rows, tile);
      for (Index i = 0; i < rows.count; ++i) {
        const double* shift = shifts + codes[rows[i]] * raw.variables();
        const Dd* coef = shifted + codes[rows[i]] * z.size() * out.cols();
        for (Index t = 1; t < z.size(); ++t) {
          const auto [parent, f] = (*terms)[t];
          z[t] =
              parent == 0 ? Dd(tile.high(i, t), tile.low(i, t)) + -shift[f] : z[parent] * z[1 + f];
        }
        const double stray = dot(z.data(), unknown + codes[rows[i]] * z.size(), z.size()).high;
        for (Index k = 0; k < out.cols(); ++k) {
          Dd sum = shift[terms->features() + k];
          for (Index t = 0; t < z.size(); ++t)
            sum = multiply_add(z[t], coef[t * out.cols() + k], sum);
          out(rows[i], k) = std::abs(stray) > 1 ? kNaN : sum.high;
        }
      }
    }
  });
}

}  // namespace gramfit
