#include "gramfit/many/lanes.h"

#include <map>

#include "gramfit/gram/cholesky.h"
#include "gramfit/solve/rounding.h"

namespace gramfit {
namespace {

constexpr double kMostRowsRefitted = 1000;

Vec at_least(Vec a, Vec b) { return a > b ? a : b; }

}  // namespace

LaneSolver::LaneSolver(const Basis& basis, const Objective& objective, const VectorXd& rounding,
                       const Ranges& ranges, const RangeFits& out, std::function<void(Index)> refit)
    : terms_(*basis.terms),
      columns_(basis.columns()),
      objective_(objective),
      rounding_(rounding),
      ranges_(ranges),
      out_(out),
      refit_(std::move(refit)),
      entries_{{0, 0, -1, -1}},
      matrix_(columns_ * columns_),
      reciprocals_(terms_.size()),
      raw_(terms_.size()),
      shifts_(basis.variables()),
      squares_(columns_),
      errors_(columns_),
      noise_(columns_),
      variances_(terms_.size()),
      totals_(basis.targets()) {
  std::vector<Index> column_starts{0, 1};
  for (Index t = 1; t < terms_.size(); ++t) {
    std::map<Index, Entry> column;
    const auto entry = [&](Index row) -> Entry& {
      return column.try_emplace(row, Entry{row, t, -1, -1}).first->second;
    };
    for (Index e = column_starts[terms_[t].parent]; e < column_starts[terms_[t].parent + 1]; ++e) {
      entry(entries_[e].row).kept = e;
      entry(terms_.product(entries_[e].row, terms_[t].feature)).raised = e;
    }
    for (const auto& [row, value] : column) entries_.push_back(value);
    column_starts.push_back(std::ssize(entries_));
  }
  map_.resize(entries_.size());
}

void LaneSolver::add(Index range, const Basis& basis, const Lane* a, const Lane* b) {
  const Index lane = queued_++;
  queue_[lane] = range;
  counts_[lane] = static_cast<double>(ranges_.count(range));
  for (Index v = 0; v < basis.variables(); ++v) shifts_[v][lane] = basis.axes[v].shift;
  each_packed(columns_, [&](Index place, Index first, Index j) {
    const Lane sums = a[place] + b[place];
    Lane* column = &at(first, j);
    for (Index i = 0; i < std::min(kLanes, columns_ - first); ++i) {
      column[i].high[lane] = sums.high[i];
      column[i].low[lane] = sums.low[i];
    }
  });
  if (queued_ == kLanes) flush();
}

void LaneSolver::form_map() {
  map_[0] = broadcast(1);
  for (Index e = 1; e < std::ssize(entries_); ++e) {
    const auto [row, column, raised, kept] = entries_[e];
    const Vec step = -shifts_[terms_[column].feature];
    map_[e] = kept < 0 ? map_[raised] : kept == 0 ? Lane(step) : map_[kept] * step;
    if (kept >= 0 && raised >= 0) map_[e] += map_[raised];
  }
}

void LaneSolver::add_penalty() {
  for (Index a = 1; a < std::ssize(entries_); ++a) {
    if (entries_[a].row == 0) continue;
    const Lane weighted = map_[a] * broadcast(objective_.l2);
    for (Index b = a; b < std::ssize(entries_); ++b) {
      if (entries_[b].row != entries_[a].row) continue;
      Lane& sum = at(entries_[b].column, entries_[a].column);
      sum = multiply_add(weighted, map_[b], sum);
    }
  }
}

/// The squares of each column's size, of its noise, and of its rounding as in rounding_sizes().
void LaneSolver::measure_columns() {
  const Vec relative_noise = (16 + square_root(counts_)) * 4 * kUnitSquared;
  const Vec per_weight = 1 / at(0, 0).high;
  for (Index j = 0; j < columns_; ++j) {
    const Vec size = squares_[j] = at(j, j).high;
    noise_[j] = relative_noise * size;
    errors_[j] = square(kResolution) * size;
    Mask true_zero = size == 0;  // as opposed to an underflow
    if (j > 0 && j < terms_.size()) {
      const auto [parent, f] = terms_[j];
      const Vec spread = squares_[1 + f] * per_weight;
      const Vec shift = shifts_[f] * shifts_[f];
      errors_[j] +=
          errors_[parent] * spread + square(rounding_[f]) * squares_[parent] * (spread + shift);
      true_zero &= spread == 0 && (shifts_[f] == 0 || shift > 1e-200);
    }
    doubtful_ |= !((size > 1e-200 && size < 1e200) || (j > 0 ? true_zero : Mask{}));
  }
}

Vec LaneSolver::combined_size(Index j, const std::vector<Vec>& squares) {
  Vec size = squares[j];
  for (Index i = 0; i < std::min(j, terms_.size()); ++i) {
    size = multiply_add(at(i, j).high * at(i, j).high, squares[i], size);
  }
  return size;
}

/// raw_ = the unshifted coefficients of the combination in column j.
void LaneSolver::unshift(Index j) {
  std::ranges::fill(raw_, Lane{});
  for (Index e = 0; e < std::ssize(entries_) && entries_[e].column <= j; ++e) {
    const auto [row, column, raised, kept] = entries_[e];
    if (row == column) {
      raw_[row] = column == j ? Lane(broadcast(1)) : at(column, j);
    } else {
      raw_[row] =
          column == j ? raw_[row] + map_[e] : multiply_add(map_[e], at(column, j), raw_[row]);
    }
  }
}

void LaneSolver::factor() {
  distortion_ = Vec{};
  std::ranges::fill(variances_, Vec{});
  for (Index j = 0; j < columns_; ++j) {
    apply_pivots(matrix_.data(), columns_, j, 0, std::min(j, terms_.size()), reciprocals_.data());
    if (j >= terms_.size() || (j == 0 && !objective_.intercept)) continue;
    const Vec pivot = at(j, j).high;
    const Vec noise = combined_size(j, noise_);
    if (objective_.l2 == 0) {
      // The estimate of the rounding is sharp for the features, and only a guide for their powers.
      const Vec rounding = combined_size(j, errors_);
      const bool sharp = j <= terms_.features();
      dependent_ |=
          ~doubtful_ &
          (pivot <= (sharp ? rounding : square(kResolution) * combined_size(j, squares_)));
      if (!sharp) doubtful_ |= ~dependent_ & (pivot <= square(kRoundingMargin) * rounding);
    }
    doubtful_ |= ~dependent_ & ~(pivot > (objective_.l2 > 0 ? 1e16 : 1e13) * noise);
    reciprocals_[j] = Lane(broadcast(1)) / at(j, j);
    distortion_ = at_least(distortion_, noise * reciprocals_[j].high);
    unshift(j);
    for (Index t = 0; t <= j; ++t)
      variances_[t] += raw_[t].high * reciprocals_[j].high * raw_[t].high;
  }
}

/// The test of accuracy is that of the exact solver's estimate, against standard errors alone.
void LaneSolver::write_target(Index target) {
  const Index size = terms_.size();
  const Index targets = columns_ - size;
  const Index j = size + target;
  const Vec shift = shifts_[terms_.features() + target];
  unshift(j);
  raw_[0] = raw_[0] + -shift;
  Lane objective = at(j, j);
  for (Index t = 1; t < size && objective_.l2 > 0; ++t)
    objective -= raw_[t] * raw_[t] * broadcast(objective_.l2);
  const Vec rss = at_least(objective.high, Vec{});
  const Vec freedom = counts_ - static_cast<double>(size - (objective_.intercept ? 0 : 1));
  const Vec noise = combined_size(j, noise_);
  const Mask perfect = rss + 8 * noise <= 1e-27 * (squares_[j] + shift * shift * squares_[0]);
  const Mask resolved = noise <= 1e-11 * rss && noise * distortion_ * freedom <= 1e-24 * rss;
  // A nearly perfect fit to well-conditioned terms lacks digits only in its minute standard errors.
  // Refitting every long window for those would make the cost quadratic.
  const Mask spared = distortion_ <= 1e-18 && counts_ > (objective_.l2 > 0 ? 0 : kMostRowsRefitted);
  doubtful_ |= ~dependent_ & ~(perfect || resolved || spared || freedom <= 0);

  const Vec nan = broadcast(kNaN);
  const Vec variance = freedom > 0 ? rss / freedom : nan;
  const Vec r2 = totals_[target] > 0 ? 1 - rss / totals_[target] : nan;
  for (Index t = 0; t < size; ++t) {
    const Vec error = square_root(variances_[t]) * square_root(variance);
    for (Index lane = 0; lane < queued_; ++lane) {
      const Index place = (ranges_.slot(queue_[lane]) * size + t) * targets + target;
      out_.params[place] = 0 - raw_[t].high[lane];
      out_.errors[place] = error[lane];
      if (out_.shifted != nullptr)
        out_.shifted[place] = {-at(t, j).high[lane], -at(t, j).low[lane]};
    }
  }
  for (Index lane = 0; lane < queued_; ++lane)
    out_.r2[ranges_.slot(queue_[lane]) * targets + target] = r2[lane];
}

void LaneSolver::flush() {
  if (queued_ == 0) return;
  for (Index j = terms_.size(); j < columns_; ++j) {
    const Lane total = objective_.intercept ? at(j, j) - at(j, 0) * at(j, 0) / at(0, 0) : at(j, j);
    totals_[j - terms_.size()] = total.high;
  }
  dependent_ = doubtful_ = Mask{};
  form_map();
  if (objective_.l2 > 0) add_penalty();
  measure_columns();
  factor();
  for (Index target = 0; target < std::ssize(totals_); ++target) write_target(target);

  for (Index lane = 0; lane < queued_; ++lane) {
    const Index slot = ranges_.slot(queue_[lane]);
    out_.status[slot] = dependent_[lane] != 0 ? Status::kRankDeficient : Status::kOk;
    for (Index v = 0; v < std::ssize(shifts_) && out_.shifts != nullptr; ++v) {
      out_.shifts[slot * std::ssize(shifts_) + v] = shifts_[v][lane];
    }
    if (doubtful_[lane] != 0) refit_(queue_[lane]);
  }
  queued_ = 0;
}

}  // namespace gramfit
