#include <numeric>

#include "gramfit/iterate/solvers.h"
#include "gramfit/model/predict.h"
#include "gramfit/solve/exact.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

double ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }

/// A whitened batch has a curvature of about 1 + unknowns/rows. Half the step to undo it is safe.
double whitened_rate(Index rows, Index unknowns) { return 0.5 * ratio(rows, rows + 2 * unknowns); }

Table features_used(Table table, const Terms& terms) {
  if (terms.features() == 0) table.features.clear();
  return table;
}

/// One pass over the rows, in batches. Threads gather small batches side by side and take turns to
/// step; a large one they divide. Returns false if the stepper ended the run.
bool run_epoch(Stepper& stepper, Rows all, Index batch_size, Batch& last, const Workers& workers) {
  constexpr Index kValuesPerTurn = 2048;  // gathering them costs about as much as passing it on
  const Design& design = *last.design;
  const Index values = batch_size * design.columns();
  const bool small = values <= kSmallBatchValues;
  const Workers gatherers = workers.for_cycles(
      small && values >= kValuesPerTurn ? kCyclesPerValue * all.count * design.columns() : 0);
  bool going = true;
  share(gatherers, ceil_divide(all.count, batch_size), [&](Tasks& tasks) {
    std::vector<Tile<double>> tiles(small ? ceil_divide(batch_size, kTileRows) : 0,
                                    {std::min(batch_size, kTileRows), design.columns()});
    while (tasks.next()) {
      const Rows rows = all.slice(tasks.index() * batch_size, batch_size);
      for (Index i = 0; small && i < rows.count; i += kTileRows) {
        design.fill(rows.slice(i, kTileRows), tiles[i / kTileRows]);
      }
      tasks.in_order([&] {
        last = {&design, rows, ratio(rows.count, all.count)};
        going = stepper.step({&design, rows, last.fraction, tiles}, workers);
        if (!going) tasks.stop();
      });
    }
  });
  return going;
}

/// The function that takes x to (loss − least loss)/least loss, for the worst target.
auto excess_loss(Stepper& stepper) {
  constexpr double kLeastLoss = 1e-40;  // for a constant y; the basis scales any other to about 1
  const Optimum& optimum = *stepper.optimum;
  const auto sums = optimum.exact.gram->own_sums<Dd>();
  ArrayXd least = optimum.root_loss(optimum.exact);
  for (Index k = 0; k < least.size(); ++k) {
    const double perfect = kUnit * sums->squares[k].high + kLeastLoss;
    least[k] = std::max(square(scaled(least[k], stepper.basis.target_exponent(k))), perfect);
  }
  return [&stepper, sums, least](const Working<double>& x) {
    const Shifted<Dd> c = stepper.coordinates.shifted(Working<Dd>(x.cast<Dd>()));
    stepper.gradient.complete(sums->gradient(c).cast<double>(), x, 1);
    const MatrixXd whitened = stepper.whitener.transpose() * stepper.gradient.g;
    const ArrayXd gaps = whitened.colwise().squaredNorm();
    return (gaps / least).maxCoeff<Eigen::PropagateNaN>();
  };
}

/// Rounds of whole epochs, each restarted from the best average or last iterate so far. A round
/// that fails to halve the excess loss is held back by noise or by rows of high leverage. The next
/// takes half the rate, or a quarter if ground was lost.
void run_self_scaling(Stepper& stepper, const Advance& advance, Index rows, Index batch) {
  constexpr double kRound = 8;  // an epoch leaves e^−rate of the error, so a round leaves e⁻⁸
  const Schedule& schedule = stepper.schedule;
  bool& converged = stepper.monitor.run.converged;
  const bool newton = batch == rows;  // one step on all rows lands on the optimum
  stepper.rate = newton ? 1 : whitened_rate(batch, stepper.x.rows()) * ratio(rows, batch);
  double length = newton ? 1 : std::ceil(kRound / stepper.rate);

  const auto excess = excess_loss(stepper);
  Working<double> best = stepper.x;
  double least = excess(best);
  for (bool going = true; going;) {
    going = advance(length);
    const Working<double> average = stepper.average();
    const Working<double> candidate = excess(stepper.x) < excess(average) ? stepper.x : average;
    const double reached = excess(candidate);
    if (!(reached < least / 2) && length < static_cast<double>(schedule.max_steps)) {
      stepper.rate /= reached < 2 * least ? 2 : 4;
      length = std::ceil(kRound / stepper.rate);
    }
    if (reached < least) best = candidate, least = reached;
    if (!converged) stepper.x = best;
    stepper.restart();
    if (schedule.tests_tol() && least <= schedule.tol) converged = true, going = false;
  }
}

}  // namespace

Run sgd(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers) try {
  std::optional<Optimum> optimum;
  if (!schedule.learning_rate || schedule.tests_tol()) {
    optimum.emplace(CertifiedGram(table, table.all(), terms, workers), objective, workers);
  } else {
    check_values(table, table.all(), workers);
  }
  Stepper stepper(terms, objective, schedule, std::move(optimum));

  const Design design(table, stepper.basis);
  const Index batch_size = std::min(schedule.batch_size, table.rows);
  std::vector<Index> order(table.rows);
  std::iota(order.begin(), order.end(), 0);
  const Rows shuffled{0, table.rows, order.data()};
  Batch last{&design};
  const auto advance = [&](double epochs) {
    for (Index epoch = 0; epoch < epochs; ++epoch) {
      workers.poll();
      random.shuffle(order);
      if (!run_epoch(stepper, shuffled, batch_size, last, workers)) return false;
    }
    return true;
  };
  if (schedule.learning_rate) {
    stepper.run_at_fixed_rate(advance, 1, 1);
  } else {
    run_self_scaling(stepper, advance, table.rows, batch_size);
  }
  Run run = stepper.finish(last, workers);
  if (stepper.optimum) {
    run.solution.attach(stepper.optimum->exact.gram);
  } else {
    const CertifiedGram targets = targets_gram(table, table.all(), workers);
    require_rows(targets->rows);
    run.solution.rows = targets->rows;
    run.solution.centred = objective.intercept;
    run.solution.total_norms = targets->target_norms(objective.intercept);
    run.solution.residual_norms = residual_norms(run.solution, table, table.all(), workers);
  }
  return run;
} catch (const Divergence& divergence) {
  const RowSquares all({table, Basis::raw(terms, schedule.init.cols())}, table.all());
  const double trace = std::min(all.trace, schedule.batch_size * all.longest);
  throw Divergence(divergence.step, 1 / (trace + objective.l2));
}

Run sgd(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers) try {
  constexpr Index kPilotRowsPerTerm = 32;  // gives the curvature to a factor of (1 ± 1/√32)²
  constexpr Index kLeastPilotRows = 4096;  // for the long tails of high powers
  constexpr double kFirstRound = 16;       // steps, whose mean is seldom small by chance
  constexpr double kBurnIn = 50;           // 50/rate steps leave e⁻⁵⁰ of the starting error
  const bool fixed_rate = schedule.learning_rate.has_value();
  const Index pilot_rows = std::max(kLeastPilotRows, kPilotRowsPerTerm * terms->size());

  // The pilot stands for this many batches, and bears the penalty of all of them.
  const double pilot_batches = ratio(pilot_rows, schedule.batch_size);
  Objective pilot_objective = objective;
  pilot_objective.l2 *= pilot_batches;
  std::optional<Optimum> pilot;
  if (!fixed_rate || schedule.tests_tol()) {
    check_gram_size(terms->size(), 1);
    Sample sample(source, pilot_rows);
    Random copy = random;  // the batches are the same with and without a pilot
    sample.draw(copy);
    const Table table = features_used(sample.table(), *terms);
    pilot.emplace(CertifiedGram(table, table.all(), terms, workers), pilot_objective, workers);
  }
  Stepper stepper(terms, fixed_rate ? objective : pilot_objective, schedule, std::move(pilot));

  Sample sample(source, schedule.batch_size);
  const Table table = features_used(sample.table(), *terms);
  const Design design(table, stepper.basis);
  const Batch batch{&design, table.all(), fixed_rate ? 1 : 1 / pilot_batches};
  const auto advance = [&](double steps) {
    for (Index step = 0; step < steps; ++step) {
      workers.poll();
      sample.draw(random);
      if (!stepper.step(batch, workers)) return false;
    }
    return true;
  };

  if (fixed_rate) {
    stepper.run_at_fixed_rate(advance, kFirstRound, pilot_batches);
  } else {
    // After the burn-in, an average over N rows has a relative excess loss of unknowns/N.
    const Index unknowns = stepper.x.rows();
    const double rate = whitened_rate(schedule.batch_size, unknowns);
    const double tol = schedule.tests_tol() ? schedule.tol : 0;
    bool& converged = stepper.monitor.run.converged;
    stepper.rate = rate * pilot_batches;
    if (advance(std::min(kBurnIn / rate, std::floor(ratio(schedule.max_steps, 2))))) {
      stepper.restart();
      if (advance(ratio(unknowns, schedule.batch_size) / tol)) converged = true;
    }
    if (!(schedule.gradient_tol && converged)) stepper.x = stepper.average();
  }
  return stepper.finish(batch, workers);
} catch (const Divergence& divergence) {
  Source corner = source;  // no row is longer than the farthest corner of the box
  corner.low = corner.high = source.low.cwiseAbs().cwiseMax(source.high.cwiseAbs());
  Sample sample(corner, 1);
  sample.draw(random);
  const Table row = features_used(sample.table(), *terms);
  const double longest = RowSquares({row, Basis::raw(terms, 1)}, row.all()).longest;
  throw Divergence(divergence.step, 1 / (schedule.batch_size * longest + objective.l2));
}

/// A stream may be sorted or drift, so no early part of it can precondition the rest. The step
/// x ← x − (ΣAᵀA)⁻¹·g, with the sum over all batches so far, needs no such sample, and lands on the
/// least-squares fit to them. So it is taken by solving, and only when x is looked at.
bool StreamedSgd::step(const Table& table, const Workers& workers) {
  const Design design(table, stepper_.basis);
  const Batch batch{&design, table.all()};
  Monitor& monitor = stepper_.monitor;
  bool going = true;
  if (stepper_.schedule.learning_rate) {
    check_values(table, batch.rows, workers);
    going = stepper_.step(batch, workers);
    if (live_ == 0) live_ = targets_gram(table, batch.rows, workers)->rows;
  } else {
    CertifiedGram total = gram_ ? gram_->plus(table, batch.rows, workers)
                                : CertifiedGram(table, batch.rows, stepper_.basis.terms, workers);
    if (std::exchange(live_, total->rows) == total->rows) return true;
    const auto looked_at = [&] { return monitor.recording() || stepper_.schedule.gradient_tol; };
    going = !looked_at() || stepper_.measure(batch, workers);
    if (going || !gram_) gram_ = std::move(total);
    if (!going) return false;
    going = monitor.count_step();
    if (looked_at()) stepper_.x = monitor.unknowns(solve_so_far(workers).params);
  }
  stepper_.close(batch, workers);  // any batch may be the last
  return going;
}

Solution StreamedSgd::solve_so_far(const Workers& workers) const {
  Objective objective = stepper_.coordinates.objective;
  objective.l2 *= static_cast<double>(stepper_.monitor.run.steps);  // each batch bears all of it
  return solve(*gram_, objective, workers);
}

Run StreamedSgd::finish(bool exhausted, const Workers& workers) {
  require_rows(live_);
  Run& run = stepper_.monitor.run;
  const bool solved = gram_ && run.steps > 0;
  run.solution = solved ? solve_so_far(workers) : stepper_.monitor.solution(stepper_.x);
  if (gram_ && !solved) run.solution.attach(gram_->shared());
  if (solved && !stepper_.schedule.gradient_tol) run.converged = exhausted;  // it is then exact
  return std::move(run);
}

}  // namespace gramfit
