#include "gramfit/absorb/level_solver.h"

#include <utility>

namespace gramfit {
namespace {

/// Factoring the graphs and iterating with them costs about this many steps with the diagonal.
constexpr double kMostDiagonalSteps = 100;

/// The pace of the diagonal is judged from this step on.
constexpr Index kTrialSteps = 5;

/// Far beyond what two factors need. With more there is no bound, and the caller measures the
/// error.
constexpr Index kMostLevelSteps = 20'000;

/// The squared residual that float64 can reach, relative to the right-hand side.
constexpr double kLevelReach = 1e-28;

/// Rounding leaves the right-hand side slightly outside the range of S. Within this factor of its
/// goal, a residual that grows by kLevelRebound has met that floor.
constexpr double kNearGoal = 1e8;
constexpr double kLevelRebound = 1e3;

Vec lane_dot(const std::vector<Vec>& a, const std::vector<Vec>& b) {
  Vec sum{};
  for (std::size_t i = 0; i < a.size(); ++i) sum = multiply_add(a[i], b[i], sum);
  return sum;
}

/// Some columns of a LevelMatrix, one in each lane.
struct Lanes {
  double* data;
  Index stride;
  Index count;  // of lanes within the stride, a multiple of 4 if not all

  [[nodiscard]] Vec operator[](Index level) const {
    const double* at = data + level * stride;
    return count == kLanes ? load(at) : make_vec([&](Index k) { return k < 4 ? at[k] : 0; });
  }

  void set(Index level, Vec value) const {
    if (count == kLanes) return store(data + level * stride, value);
    for (Index k = 0; k < std::min<Index>(4, kLanes); ++k) data[level * stride + k] = value[k];
  }
};

}  // namespace

Index LevelSolver::offset(Index factor) const {
  return incidence_.starts[factor] - (factor > largest_ ? incidence_.levels(largest_) : 0);
}

template <class Visit>
void LevelSolver::each_link(Index level, Visit visit) const {
  for (const auto& [table, offset] : links_) {
    const Level* levels = table->levels.data();
    const double* weights = table->weights.data();
    for (Index k = table->starts[level], end = table->starts[level + 1]; k < end; ++k) {
      visit(offset + levels[k], weights[k]);
    }
  }
}

LevelSolver::LevelSolver(const Incidence& incidence, const VectorXd& weights)
    : incidence_(incidence),
      largest_(incidence.largest()),
      reciprocals_((weights.array() > 0).select(weights.cwiseInverse(), 0.0)),
      jacobi_(VectorXd::Zero(weights.size() - incidence.levels(largest_))) {
  for (Index f = 0; f < incidence.factors(); ++f) {
    if (f != largest_) links_.emplace_back(&incidence.table(largest_, f), offset(f));
  }
  for (Level level = 0; level < incidence.levels(largest_) && !links_.empty(); ++level) {
    const CrossTable& first = *links_.front().first;
    const Index count = first.starts[level + 1] - first.starts[level];
    if (count == 0 || (count == 1 && links_.size() == 1)) continue;
    const auto heaviest = std::max_element(first.weights.begin() + first.starts[level],
                                           first.weights.begin() + first.starts[level + 1]);
    movers_.emplace_back(level,
                         links_.front().second + first.levels[heaviest - first.weights.begin()]);
    for (const auto& [table, offset] : links_) {
      // b·(d − b)/d, with the others added up from either side, since the difference may cancel.
      const double reciprocal = reciprocals_[incidence.starts[largest_] + level];
      const Index begin = table->starts[level];
      const Index end = table->starts[level + 1];
      double before = 0;
      double after = 0;
      for (Index k = begin; k < end; ++k) {
        const Index mirrored = begin + end - 1 - k;
        jacobi_[offset + table->levels[k]] += table->weights[k] * reciprocal * before;
        jacobi_[offset + table->levels[mirrored]] += table->weights[mirrored] * reciprocal * after;
        before += table->weights[k];
        after += table->weights[mirrored];
      }
    }
  }
  jacobi_ = (jacobi_.array() > 0).select(jacobi_.cwiseInverse(), 0.0);
}

/// The number of parts depends on the data alone, and is so small that adding them up is cheap.
template <class Add>
void LevelSolver::sum_over(Index count, Values& y, const Workers& workers, Add add) {
  constexpr Index kMostParts = 16;
  constexpr Index kLeastLevels = 4096;
  const Index size = std::ssize(y);
  const Index parts = std::clamp<Index>(
      std::bit_floor<std::size_t>(count / std::max(2 * size, kLeastLevels)), 1, kMostParts);
  parts_.resize(std::max(parts - 1, std::ssize(parts_)));
  for_each_task(workers, parts, [&](Index part) {
    if (part > 0) parts_[part - 1].assign(size, Vec{});
    Vec* out = part > 0 ? parts_[part - 1].data() : y.data();
    for (Index i = part * count / parts, end = (part + 1) * count / parts; i < end; ++i)
      add(i, out);
  });
  for (Index part = 1; part < parts; ++part) {
    std::ranges::transform(y, parts_[part - 1], y.begin(), std::plus());
  }
}

void LevelSolver::multiply(const Values& values, Values& y, const Workers& workers) {
  std::ranges::fill(y, Vec{});
  const Vec* x = values.data();
  const double* reciprocals = reciprocals_.data() + incidence_.starts[largest_];
  const auto further = static_cast<double>(links_.size()) - 1;  // each factor's links weigh d
  sum_over(std::ssize(movers_), y, workers, [&](Index i, Vec* out) {
    const auto [level, heaviest] = movers_[i];
    // About its heaviest link, a level's mean does not cancel however unequal the weights are.
    const Vec anchor = x[heaviest];
    Vec mean{};
    each_link(level,
              [&](Index j, double b) { mean = multiply_add(broadcast(b), x[j] - anchor, mean); });
    mean = mean * reciprocals[level] + further * anchor;
    each_link(level, [&](Index j, double b) { out[j] += b * (x[j] - anchor - mean); });
  });
  for (const CrossTable& table : incidence_.tables) {
    if (table.major == largest_) continue;
    const Index major = offset(table.major);
    const Index minor = offset(table.minor);
    table.each([&](Index level, Index k) {
      y[major + level] += table.weights[k] * x[minor + table.levels[k]];
      y[minor + table.levels[k]] += table.weights[k] * x[major + level];
    });
  }
}

void LevelSolver::factor_graphs(const Workers& workers) {
  for (const CrossTable& table : incidence_.tables) {
    graphs_.push_back({&table, LaplacianFactor(incidence_.levels(table.minor))});
  }
  share(workers, std::ssize(graphs_), [&](Tasks& tasks) {
    std::vector<LaplacianFactor::Edge> star;
    while (tasks.next()) {
      auto& [table, laplacian] = graphs_[tasks.index()];
      for (Index level = 0; level < incidence_.levels(table->major); ++level) {
        star.clear();
        for (Index k = table->starts[level]; k < table->starts[level + 1]; ++k) {
          star.push_back({table->levels[k], table->weights[k]});
        }
        laplacian.add_star(star);
      }
      laplacian.eliminate(tasks.own_thread());
    }
  });
}

void LevelSolver::precondition(const Values& r, Values& z) const {
  if (graphs_.empty()) {
    for (Index j = 0; j < jacobi_.size(); ++j) z[j] = r[j] * jacobi_[j];
    return;
  }
  std::ranges::fill(z, Vec{});
  Values x;
  for (const auto& [table, laplacian] : graphs_) {
    const Index major = offset(table->major);
    const Index minor = offset(table->minor);
    const double* reciprocals = reciprocals_.data() + incidence_.starts[table->major];
    x.assign(r.begin() + minor, r.begin() + minor + incidence_.levels(table->minor));
    if (table->major != largest_) {
      table->each([&](Index level, Index k) {
        x[table->levels[k]] -= table->weights[k] * reciprocals[level] * r[major + level];
      });
    }
    laplacian.solve(x.data());
    for (Index j = 0; j < std::ssize(x); ++j) z[minor + j] += x[j];
    if (table->major == largest_) continue;
    for (Index level = 0; level < incidence_.levels(table->major); ++level) {
      Vec rest = r[major + level];
      for (Index k = table->starts[level]; k < table->starts[level + 1]; ++k) {
        rest -= table->weights[k] * x[table->levels[k]];
      }
      z[major + level] += rest * reciprocals[level];
    }
  }
}

/// Adds to x the solution for the residual r, and returns what is left of rᵀ·M⁻¹·r.
// NOLINTNEXTLINE(misc-no-recursion): once, with the better preconditioner
Vec LevelSolver::conjugate_gradients(Values r, Values& x, Vec goal, const Workers& workers) {
  Values z(r.size());
  Values image(r.size());
  precondition(r, z);
  Values direction = z;
  Vec left = lane_dot(r, z);
  const Vec first = left;
  Vec least = left;
  Vec gained{};  // the step that brought it
  auto active = left > goal;
  const auto any = [](auto mask) { return sum_lanes(mask ? broadcast(1) : Vec{}) > 0; };
  for (Index step = 1; any(active) && step <= kMostLevelSteps; ++step) {
    workers.poll();
    multiply(direction, image, workers);
    const Vec curvature = lane_dot(direction, image);
    active &= curvature > 0;
    const Vec length = active ? left / curvature : Vec{};
    for (std::size_t j = 0; j < r.size(); ++j) {
      x[j] += length * direction[j];
      r[j] -= length * image[j];
    }
    precondition(r, z);
    const Vec before = std::exchange(left, lane_dot(r, z));
    const auto now = static_cast<double>(step);
    gained = left < least ? broadcast(now) : gained;
    least = left < least ? left : least;
    active &= now < 2 * gained + kMostDiagonalSteps;
    active &= (left > goal) & ((least > kNearGoal * goal) | (left < kLevelRebound * least));
    const Vec turn = active ? left / before : Vec{};
    for (std::size_t j = 0; j < r.size(); ++j) direction[j] = z[j] + turn * direction[j];

    const double share = now / kMostDiagonalSteps;
    const Vec on_pace =
        make_vec([&](Index k) { return first[k] * std::pow(goal[k] / first[k], share); });
    if (graphs_.empty() && step >= kTrialSteps && any(active & (least > on_pace))) break;
  }
  if (!graphs_.empty() || !any(active)) return left;
  factor_graphs(workers);
  return conjugate_gradients(std::move(r), x, goal, workers);
}

LevelSolver::Progress LevelSolver::solve(MatrixXd& sums, const ArrayXd& wanted,
                                         const Workers& workers) {
  Progress progress{ArrayXd::Zero(wanted.size()), ArrayXd::Zero(wanted.size())};
  const Index first = incidence_.starts[largest_];
  const Index count = incidence_.levels(largest_);
  const auto level_of = [&](Index j) { return j < first ? j : j + count; };
  sums.row(0).setZero();
  for (Index column = 0; column < wanted.size(); column += kLanes) {
    const Lanes lanes{&sums(column, 0), sums.rows(), std::min(kLanes, sums.rows() - column)};
    const Index used = std::min(kLanes, wanted.size() - column);

    // The last of `r` adds up the squared norm of what the largest factor explains by itself.
    Values r(jacobi_.size() + 1);
    Vec scale{};
    for (Index j = 0; j < jacobi_.size(); ++j) {
      r[j] = lanes[level_of(j)];
      scale += square(r[j]) * reciprocals_[level_of(j)];
    }
    sum_over(count, r, workers, [&, last = jacobi_.size()](Index level, Vec* out) {
      const Vec mean = lanes[first + level] * reciprocals_[first + level];
      out[last] += mean * lanes[first + level];
      lanes.set(first + level, mean);
      each_link(level, [&](Index j, double b) { out[j] -= b * mean; });
    });
    const Vec explained = r.back();
    r.pop_back();

    const Vec asked = make_vec([&](Index k) { return k < used ? wanted[column + k] : kInfinity; });
    Values x(r.size());
    const Vec left =
        conjugate_gradients(r, x, larger(asked, kLevelReach * (scale + explained)), workers);
    const Vec found = lane_dot(r, x);
    for (Index k = 0; k < used; ++k) {
      progress.found[column + k] = explained[k] + std::abs(found[k]);
      progress.left[column + k] = std::abs(left[k]);
    }

    for (Index j = 0; j < jacobi_.size(); ++j) lanes.set(level_of(j), x[j]);
    if (sum_lanes(found * found) == 0) continue;
    constexpr Index kTaskLevels = 8192;
    for_each_task(workers, ceil_divide(count, kTaskLevels), [&](Index task) {
      const Index end = std::min(count, (task + 1) * kTaskLevels);
      for (Index level = task * kTaskLevels; level < end; ++level) {
        Vec others{};
        each_link(level, [&](Index j, double b) { others += b * x[j]; });
        lanes.set(first + level, lanes[first + level] - others * reciprocals_[first + level]);
      }
    });
  }
  return progress;
}

}  // namespace gramfit
