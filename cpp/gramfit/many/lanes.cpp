#include "gramfit/many/lanes.h"

#include <map>

#include "gramfit/solve/error.h"
#include "gramfit/solve/solution.h"

namespace gramfit {
namespace {

/// A nearly perfect fit to well-conditioned terms lacks digits only in its minute standard errors.
/// Beyond this many ranges, they are not refitted for those if they are this long too, which would
/// make the cost quadratic, or if their residuals are mere rounding.
constexpr Index kMostRefitted = 1000;

/// A distortion of this much means a variance inflation of about 10⁷. Rows that dwarf the rest make
/// pivots fall through that range before one can be mistaken for zero.
constexpr double kWellConditioned = 1e-22;

/// Sums of squares between these leave double-double its low parts, and their products a range.
constexpr double kLeastSquare = 1e-200;
constexpr double kMostSquare = 1e200;

Vec absolute(Vec a) { return larger(a, -a); }

}  // namespace

LaneSolver::LaneSolver(const Basis& basis, const Objective& objective, const FeatureLimits& limits,
                       const Ranges& ranges, const RangeFits& out, std::function<void(Index)> refit)
    : terms_(*basis.terms),
      columns_(basis.columns()),
      objective_(objective),
      limits_(limits),
      ranges_(ranges),
      out_(out),
      refit_(std::move(refit)),
      entries_{{0, 0, -1, -1}},
      undetermined_(terms_.size()),
      matrix_(columns_ * columns_),
      reciprocals_(terms_.size()),
      raw_(terms_.size()),
      unknown_(terms_.size()),
      shifts_(basis.variables()),
      squares_(columns_),
      errors_(columns_),
      noise_(columns_),
      variances_(terms_.size()),
      centred_(basis.targets()),
      uncentred_(basis.targets()) {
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

/// The squares of each column's size, of its noise, and of its rounding.
void LaneSolver::measure_columns() {
  const Vec relative_noise = (16 + square_root(counts_)) * square(kLeastNoise<Dd>);
  const Vec per_weight = 1 / at(0, 0).high;
  for (Index j = 0; j < columns_; ++j) {
    const Vec size = squares_[j] = at(j, j).high;
    noise_[j] = relative_noise * size;
    Mask true_zero = size == 0;  // as opposed to an underflow
    if (j > 0 && j < terms_.size()) {
      const auto [parent, f] = terms_[j];
      const Vec spread = squares_[1 + f] * per_weight;
      const Vec shift = square(shifts_[f]);
      errors_[j] = term_rounding(errors_[parent], squares_[parent],
                                 square(limits_.rounding[f]) * (spread + shift), spread);
      suspect_ |= spread > square(limits_.moderate_spreads[f]);
      true_zero &= spread == 0 && (shifts_[f] == 0 ? broadcast(square(limits_.typical_sizes[f]))
                                                   : shift) > kLeastSquare;
    }
    doubtful_ |= !((size > kLeastSquare && size < kMostSquare) || (j > 0 ? true_zero : Mask{}));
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

/// Notes what a dependent column leaves undetermined, as NullSpace::clean() does. Its combination,
/// which raw_ holds unshifted, has a norm of at most `slack`.
void LaneSolver::set_aside(Index j, Mask dependent, Vec slack) {
  const Vec share =
      dependent ? generic_factor(j) * square_root(squares_[0]) / unknown_scale(slack) : Vec{};
  for (Index t = 0; t <= j; ++t) {
    undetermined_[t] |= dependent && absolute(raw_[t].high) > slack * square_root(variances_[t]);
    unknown_[t] += (t == j ? Lane(broadcast(1)) : at(t, j)) * share;
  }
  dependent_ |= dependent;
  delicate_ |= dependent && slack > 0;
}

void LaneSolver::factor(bool penalised) {
  dependent_ = delicate_ = suspect_ = doubtful_ = Mask{};
  rank_ = distortion_ = blur_ = Vec{};
  std::ranges::fill(variances_, Vec{});
  std::ranges::fill(undetermined_, Mask{});
  std::ranges::fill(unknown_, Lane{});
  measure_columns();
  const bool fine = (limits_.rounding.array() < kFineRounding).all();
  const double shared = square(kSharedRounding) * static_cast<double>(terms_.features());
  for (Index j = 0; j < columns_; ++j) {
    apply_pivots(matrix_.data(), columns_, j, 0, std::min(j, terms_.size()), reciprocals_.data());
    if (j >= terms_.size() || (j == 0 ? !objective_.intercept : terms_.held(j))) continue;
    const Vec pivot = at(j, j).high;
    const Vec noise = combined_size(j, noise_);
    const Vec rounding = penalised ? Vec{} : shared * combined_size(j, errors_);
    const Mask counts = pivot > kSignificance * noise + rounding;
    const Lane reciprocal = Lane(broadcast(1)) / at(j, j);
    reciprocals_[j] = {counts ? reciprocal.high : Vec{}, counts ? reciprocal.low : Vec{}};
    rank_ += counts ? broadcast(1) : Vec{};
    distortion_ = larger(distortion_, noise * reciprocals_[j].high);
    blur_ = larger(blur_, (noise + rounding) * reciprocals_[j].high);
    unshift(j);
    if (sum_lanes(counts ? Vec{} : broadcast(1)) > 0) {
      if (penalised) doubtful_ |= ~counts;
      if (!fine) suspect_ |= ~counts && pivot > kSignificance * noise;
      set_aside(j, ~counts, 2 * square_root(absolute(pivot) + kSignificance * noise));
    }
    for (Index t = 0; t <= j; ++t) variances_[t] += square(raw_[t].high) * reciprocals_[j].high;
  }
  doubtful_ |= delicate_ && distortion_ > kWellConditioned;
  const Mask unsure = delicate_ && suspect_ && ~doubtful_;
  if (sum_lanes(unsure ? broadcast(1) : Vec{}) > 0) {
    doubtful_ |= unsure && rank_ != static_cast<double>(limits_.whole_rank());
  }
}

/// Whether the terms, without an intercept, leave nothing of the constant column.
auto LaneSolver::spans_constant() -> Mask {
  Lane left = at(0, 0);
  for (Index j = 1; j < terms_.size(); ++j) {
    Lane overlap = at(j, 0);
    for (Index i = 1; i < j; ++i) overlap = multiply_add(at(i, j), at(i, 0), overlap);
    left -= overlap * overlap * reciprocals_[j];
  }
  return left.high <= kSignificance * rank_ * blur_ * squares_[0];
}

void LaneSolver::write_target(Index target, Mask centred) {
  constexpr double kPerfect = 1e-27;  // of Σy²: residuals that rounding in y alone could explain
  const Index size = terms_.size();
  const Index targets = columns_ - size;
  const Index j = size + target;
  const Vec shift = shifts_[terms_.features() + target];
  const bool penalised = objective_.l2 > 0;
  unshift(j);
  raw_[0] = raw_[0] + -shift;
  Lane objective = at(j, j);
  Vec all_held{};
  for (Index t = 1; t < size && penalised; ++t) {
    objective -= raw_[t] * raw_[t] * broadcast(objective_.l2);
    all_held += objective_.l2 * variances_[t];
  }
  const ErrorModel<Vec> model{distortion_, combined_size(j, noise_), larger(objective.high, Vec{}),
                              squares_[j], counts_ - rank_};
  const Vec wanted = broadcast(kWantedError);
  const Mask perfect = model.rss + kSignificance * model.noise <=
                       kPerfect * (squares_[j] + square(shift) * squares_[0]);
  Mask spared = penalised ? Mask{} : model.freedom <= 0;
  if (ranges_.size() > kMostRefitted) {
    spared |= perfect || (distortion_ <= kWellConditioned && counts_ > double{kMostRefitted});
  }
  doubtful_ |= ~(model.overall_error() <= wanted && (spared || model.rss_error() <= wanted));
  // Such a fit counts as perfect, and a coefficient that its noise could explain as 0.
  const Mask zeroed = spared && perfect && model.freedom > 0;
  const Vec sigma = zeroed ? Vec{} : model.sigma();
  const Vec least_sigma = spared ? larger(sigma, kUnit * square_root(model.total)) : sigma;
  const Vec least_per_unit = zeroed ? square_root(model.rss + kSignificance * model.noise) : Vec{};
  const Vec per_unit = model.error(broadcast(1));

  const Vec nan = broadcast(kNaN);
  for (Index t = 0; t < size; ++t) {
    const Vec unit_error = square_root(variances_[t]);
    const Vec excused = penalised ? data_error(unit_error, Vec{}, all_held, Vec{}) : unit_error;
    const Vec scale = larger(absolute(raw_[t].high), least_sigma * excused);
    doubtful_ |= ~undetermined_[t] && scale > 0 && per_unit * unit_error > wanted * scale;
    const Vec kept = absolute(raw_[t].high) > least_per_unit * unit_error ? -raw_[t].high : Vec{};
    const Vec value = undetermined_[t] ? nan : kept;
    const Vec error = undetermined_[t] || model.freedom <= 0 ? nan : sigma * unit_error;
    for (Index lane = 0; lane < queued_; ++lane) {
      const Index place = (ranges_.slot(queue_[lane]) * size + t) * targets + target;
      out_.params[place] = value[lane];
      out_.errors[place] = error[lane];
      if (out_.shifted != nullptr)
        out_.shifted[place] = {-at(t, j).high[lane], -at(t, j).low[lane]};
    }
  }
  const Vec r2 = r_squared(model.rss, centred ? centred_[target] : uncentred_[target]);
  for (Index lane = 0; lane < queued_; ++lane)
    out_.r2[ranges_.slot(queue_[lane]) * targets + target] = r2[lane];
}

void LaneSolver::flush() {
  if (queued_ == 0) return;
  for (Index j = terms_.size(); j < columns_; ++j) {
    uncentred_[j - terms_.size()] = at(j, j).high;
    const Lane total = at(j, j) - at(j, 0) * at(j, 0) / at(0, 0);
    centred_[j - terms_.size()] = total.high;
  }
  form_map();
  Mask centred = ~Mask{};
  if (objective_.l2 > 0 && !objective_.intercept) {  // which the terms span, the penalty would hide
    const std::vector<Lane> sums = matrix_;
    factor(false);
    centred = spans_constant();
    matrix_ = sums;
  }
  if (objective_.l2 > 0) add_penalty();
  factor(objective_.l2 > 0);
  if (objective_.l2 == 0 && !objective_.intercept) centred = spans_constant();
  for (Index target = 0; target < std::ssize(centred_); ++target) write_target(target, centred);

  for (Index lane = 0; lane < queued_; ++lane) {
    const Index slot = ranges_.slot(queue_[lane]);
    out_.status[slot] = dependent_[lane] != 0 ? Status::kRankDeficient : Status::kOk;
    for (Index v = 0; v < std::ssize(shifts_) && out_.shifts != nullptr; ++v) {
      out_.shifts[slot * std::ssize(shifts_) + v] = shifts_[v][lane];
    }
    for (Index t = 0; t < terms_.size() && out_.shifts != nullptr && dependent_[lane] != 0; ++t) {
      out_.unknown[slot * terms_.size() + t] = {unknown_[t].high[lane], unknown_[t].low[lane]};
    }
    if (doubtful_[lane] != 0) refit_(queue_[lane]);
  }
  queued_ = 0;
}

}  // namespace gramfit
