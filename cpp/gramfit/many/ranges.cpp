#include "gramfit/many/ranges.h"

#include <stdexcept>

#include "gramfit/many/segment.h"
#include "gramfit/model/covariance.h"
#include "gramfit/solve/exact.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

/// From this many values on, a range by itself is quicker through least_squares(), in float64.
constexpr Index kLargeRange = 16'384;

/// From this many on, it is worth all the threads.
constexpr Index kHugeRange = 2'000'000;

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
      const Solution solution = least_squares(table, ranges[range], raw.terms, objective, workers);
      const bool singular = objective.l2 == 0 && solution.rank < raw.terms->size() - 1;
      out.status[slot] = singular                            ? Status::kRankDeficient
                         : solution.digits < kPromisedDigits ? Status::kOutOfRange
                                                             : Status::kOk;
      if (out.status[slot] == Status::kOk) write(slot, solution, workers);
    } catch (const std::range_error&) {
      out.status[slot] = Status::kOutOfRange;
    }
  }

  void write(Index slot, const Solution& solution, const Workers& workers) const {
    const Index size = raw.terms->size();
    const Index targets = raw.targets();
    block(out.params, slot) = solution.params;
    const ArrayXd totals = solution.totals(objective.intercept);
    ArrayXd::Map(out.r2 + slot * targets, targets) =
        (totals > 0).select(1 - (solution.residual_norms.array() / totals).square(), kNaN);
    block(out.errors, slot).setConstant(kNaN);
    if (const Index freedom = solution.rows - size + (objective.intercept ? 0 : 1);
        objective.l2 == 0 && freedom > 0) {
      const MatrixXd root = classical_spread(*solution.gram, objective, workers).params_root();
      block(out.errors, slot) = root.rowwise().hypotNorm().lazyProduct(
          solution.residual_norms.transpose() / std::sqrt(freedom));
    }
    if (out.shifts == nullptr) return;
    const std::vector<int> exponents = solution.basis.column_exponents();
    for (Index v = 0; v < raw.variables(); ++v)
      out.shifts[slot * raw.variables() + v] = solution.basis.axes[v].shift;
    for (Index t = 0; t < size; ++t) {
      for (Index k = 0; k < targets; ++k) {
        out.shifted[(slot * size + t) * targets + k] =
            scaled(solution.fits(t, k), exponents[t] - exponents[size + k]);
      }
    }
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
};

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
    if (ranges.ends[end - 1] - ranges.starts[bounds.back()] + end - bounds.back() >= 8192)
      bounds.push_back(end);
  });
  bounds.push_back(ranges.size());

  const VectorXd rounding = table.feature_rounding();
  share(workers, std::ssize(bounds) - 1, [&](Tasks& tasks) {
    const Workers own = tasks.own_thread();
    LaneSolver solver(job.raw, objective, rounding, ranges, out, [&](Index range) {
      own.poll();
      job.refit(range, own);
    });
    SegmentSummer summer(table, ranges, job.raw, objective.intercept);
    while (tasks.next()) {
      const Index from = bounds[tasks.index()];
      const Index to = bounds[tasks.index() + 1];
      job.each_segment(from, to, [&](Index first, Index end) {
        if (!job.alone_with(kLargeRange, first, end)) return summer.queue(first, end, solver, own);
        if (!job.alone_with(kHugeRange, first, end)) job.refit(first, own);
      });
      solver.flush();
      for (Index range = from; range < to; ++range) {
        const Index slot = ranges.slot(range);
        if (out.status[slot] == Status::kOk) continue;
        job.block(out.params, slot).setConstant(kNaN);
        job.block(out.errors, slot).setConstant(kNaN);
        std::fill_n(out.r2 + slot * job.raw.targets(), job.raw.targets(), kNaN);
      }
    }
  });
}

void predict_ranges(const Table& table, const Index* codes,
                    const std::shared_ptr<const Terms>& terms, const double* shifts,
                    const Dd* shifted, Eigen::Ref<MatrixXd> out, const Workers& workers) {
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
        for (Index k = 0; k < out.cols(); ++k) {
          Dd sum = shift[terms->features() + k];
          for (Index t = 0; t < z.size(); ++t)
            sum = multiply_add(z[t], coef[t * out.cols() + k], sum);
          out(rows[i], k) = sum.high;
        }
      }
    }
  });
}

}  // namespace gramfit
