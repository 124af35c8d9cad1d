#include <numeric>

#include "gramfit/gram/passes.h"
#include "gramfit/iterate/setting.h"
#include "gramfit/iterate/sgd.h"
#include "gramfit/model/predict.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

/// Shuffled passes over a table. Threads gather tiles side by side, and take turns to step.
class Epochs {
 public:
  Epochs(const Table& table, const Basis& basis, Random random, Index batch_size,
         const Workers& workers)
      : design_(table, basis),
        random_(random),
        order_(table.rows),
        batch_size_(batch_size),
        workers_(workers) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  /// Returns false if the stepper ended the run.
  bool run(Stepper& stepper, Index epochs) {
    constexpr Index kPieceRows = 4 * kTileRows;
    const Rows all{0, std::ssize(order_), order_.data()};
    const Index pieces = ceil_divide(batch_size_, kPieceRows);  // per batch
    // Handing over the turn costs about as much as gathering a few thousand values.
    const bool worth_sharing = std::min(batch_size_, kPieceRows) * design_.columns() >= 2048;
    const Workers useful = workers_.for_cycles(
        worth_sharing ? 4 * static_cast<double>(all.count * design_.columns()) : 0);
    bool going = true;
    for (Index epoch = 0; epoch < epochs && going; ++epoch) {
      workers_.poll();
      random_.shuffle(order_);
      share(useful, ceil_divide(all.count, batch_size_) * pieces, [&](Tasks& tasks) {
        std::vector<Tile<double>> tiles(ceil_divide(std::min(batch_size_, kPieceRows), kTileRows),
                                        {std::min(batch_size_, kTileRows), design_.columns()});
        while (tasks.next()) {
          const Rows batch = all.slice(tasks.index() / pieces * batch_size_, batch_size_);
          const Rows piece = batch.slice(tasks.index() % pieces * kPieceRows, kPieceRows);
          const Index count = ceil_divide(piece.count, kTileRows);
          for (Index t = 0; t < count; ++t)
            design_.fill(piece.slice(t * kTileRows, kTileRows), tiles[t]);
          tasks.in_order([&] {
            for (Index t = 0; t < count; ++t) stepper.add(tiles[t]);
            if (tasks.index() % pieces < pieces - 1) return;
            last_batch_ = batch;
            going = stepper.step(ratio(batch.count, all.count));
            if (!going) tasks.stop();
          });
        }
      });
    }
    return going;
  }

  void close(Stepper& stepper) const {
    if (!stepper.recording()) return;
    Tile<double> tile(kTileRows, design_.columns());
    stepper.add(design_, last_batch_, tile);
    stepper.close(ratio(last_batch_.count, std::ssize(order_)));
  }

 private:
  Design design_;
  Random random_;
  std::vector<Index> order_;
  Index batch_size_;
  Workers workers_;
  Rows last_batch_;
};

/// Rounds of whole epochs, each restarted from the best average or last iterate so far. The Gram
/// tells exactly how far those are from the optimum. A round that fails to halve that is held back
/// by noise or by rows of high leverage. The next takes half the rate, or a quarter if ground was
/// lost, and lasts 8/rate epochs.
void run_whitened(Epochs& epochs, Stepper& stepper, const System& system, Index rows,
                  const Schedule& schedule) {
  const Index batch_size = std::min(schedule.batch_size, rows);
  const double batches = ratio(rows, batch_size);
  const double rate = batch_size == rows ? 1 : whitened_rate(batch_size, system.unknowns());
  stepper.rate = rate * batches;
  stepper.may_diverge = false;

  // The loss exceeds its least value by ‖Wᵀg‖². This is that, relatively, for the worst target.
  const Index unknowns = system.unknowns();
  const Index targets = stepper.x.cols();
  const auto gaps = [&](const MatrixXd& x) -> ArrayXd {
    const MatrixXd gradient =
        times(system.sums(), stepper.chart.fits(x)).topRows(unknowns).cast<double>();
    return (stepper.whitener.transpose() * gradient).colwise().squaredNorm();
  };
  const ArrayXd totals = system.sums().diagonal().tail(targets).cast<double>();
  const ArrayXd perfect =
      kUnit * system.gram.unmixed_norms().tail(targets).array().square() + 1e-40;
  const ArrayXd least_losses = (totals - gaps(MatrixXd::Zero(unknowns, targets))).max(perfect);
  const auto excess = [&](const MatrixXd& x) {
    return (gaps(x) / least_losses).maxCoeff<Eigen::PropagateNaN>();
  };
  MatrixXd best = stepper.x;
  double least = excess(best);
  auto length = static_cast<Index>(std::ceil((batch_size == rows ? 1 : 8) / stepper.rate));
  for (bool going = true; going;) {
    going = epochs.run(stepper, length);
    const MatrixXd average = stepper.average();
    const MatrixXd candidate = excess(stepper.x) < excess(average) ? stepper.x : average;
    const double reached = excess(candidate);
    if (!(reached < least / 2) && length < schedule.max_steps) {
      stepper.rate /= reached < 2 * least ? 2 : 4;
      length = static_cast<Index>(std::ceil(8 / stepper.rate));
    }
    if (reached < least) best = candidate, least = reached;
    if (!stepper.run.converged) stepper.x = best;
    stepper.restart();
    if (tests_tol(schedule) && least <= schedule.tol) stepper.run.converged = true, going = false;
  }
}

Run run_on_table(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
                 const Objective& objective, const Schedule& schedule, const Workers& workers) {
  const bool tuned = !schedule.learning_rate;
  std::shared_ptr<const Gram> gram;
  if (tuned || tests_tol(schedule)) {
    gram = std::make_shared<Gram>(faithful_gram(table, table.all(), terms, workers));
    require_rows(gram->rows);
  } else {
    check_values(table, table.all(), workers);
  }
  const Setting setting(terms, objective, schedule, gram.get(), workers);
  Schedule clipped = schedule;
  clipped.batch_size = std::min(schedule.batch_size, table.rows);
  Stepper stepper(setting.coordinates(), clipped);
  Epochs epochs(table, setting.coordinates().basis, random, clipped.batch_size, workers);

  if (tuned) {
    stepper.whitener = setting.factor.w.cast<double>();
    run_whitened(epochs, stepper, setting.system.value(), table.rows, clipped);
  } else if (gram) {
    const Stationarity test(*gram, objective, workers);
    for (Index length = 1; !stepper.run.converged && epochs.run(stepper, length); length *= 2) {
      stepper.run.converged = test.reached(stepper, static_cast<double>(length), schedule.tol);
      stepper.restart();
    }
  } else {
    epochs.run(stepper, schedule.max_steps);
  }
  epochs.close(stepper);
  Solution& solution = stepper.run.solution = setting.solution(stepper.x);
  if (gram) {
    attach(solution, gram);
  } else {
    const Gram targets = targets_gram(table, workers);
    require_rows(targets.rows);
    solution.rows = targets.rows;
    solution.total_norms = targets.target_norms(objective.intercept);
    solution.residual_norms = residual_norms(solution, table, workers);
  }
  return std::move(stepper.run);
}

}  // namespace

Run sgd(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers) {
  try {
    return run_on_table(table, random, terms, objective, schedule, workers);
  } catch (const Divergence& divergence) {
    const auto [total, longest] = row_lengths(table, terms);
    const double trace = std::min(total, static_cast<double>(schedule.batch_size) * longest);
    throw Divergence(divergence.step, 1 / (trace + objective.l2));
  }
}

}  // namespace gramfit
