#include "gramfit/iterate/sgd.h"

#include <numeric>

#include "gramfit/gram/passes.h"
#include "gramfit/model/covariance.h"
#include "gramfit/model/predict.h"
#include "gramfit/solve/null_space.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

double ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }

/// A whitened batch's curvature is about 1 + unknowns/rows. Half of the step that undoes it is safe.
double whitened_rate(Index batch_size, Index unknowns) {
  return 0.5 * ratio(batch_size, batch_size + 2 * unknowns);
}

/// The coordinates of a run, with what a Gram tells about them. Borrows everything.
struct Setting {
  Setting(const std::shared_ptr<const Terms>& terms, const Objective& objective,
          const Schedule& schedule, const Gram* gram, const Workers& workers)
      : raw_basis(Basis::raw(terms, schedule.init.cols())) {
    if (schedule.learning_rate) {
      raw.emplace(raw_basis, no_mixing, objective, VectorXd::Ones(raw_basis.columns()));
    } else {
      factor = gramfit::factor(system.emplace(*gram, objective), workers);
    }
  }

  [[nodiscard]] const Coordinates& coordinates() const { return raw ? *raw : system.value().coordinates; }

  /// The solution at x; of least norm, if a factor shows the problem to be singular.
  [[nodiscard]] Solution solution(const MatrixXd& x) const {
    Matrix<Dd> fits = coordinates().with_targets(x.cast<Dd>());
    Matrix<Dd> unshifted = times(coordinates().to_raw, fits);
    std::vector<Index> undetermined = shorten(coordinates(), factor, fits, unshifted);
    Solution result = make_solution(nullptr, coordinates(), fits, unshifted);
    result.undetermined = std::move(undetermined);
    return result;
  }

  Basis raw_basis;
  std::optional<Sparse> no_mixing;
  std::optional<Coordinates> raw;
  std::optional<System> system;
  Factor factor;
};

bool tests_tol(const Schedule& schedule) { return schedule.tol > 0 && !schedule.gradient_tol; }

/// The textbook recursion never settles, but it can become stationary: the mean gradient of a round
/// of steps then promises less than `tol` of the loss. Rounds double, to average the noise away.
class Stationarity {
 public:
  Stationarity(const Gram& gram, const Objective& objective, const Workers& workers)
      : whitener_(classical_spread(gram, objective, workers).params_root().bottomRows(
            gram.terms() - (objective.intercept ? 0 : 1))),
        floor_((1e-12 * gram.target_norms(false)).cwiseAbs2()) {}

  /// `passes` is the length of the round, in multiples of the Gram's rows.
  [[nodiscard]] bool reached(const Stepper& stepper, double passes, double tol) const {
    const VectorXd gain = (whitener_.transpose() * stepper.gradient_sum() / passes).colwise().squaredNorm();
    return (gain.array() <= tol * stepper.loss_sum().array() / passes + floor_.array()).all();
  }

 private:
  MatrixXd whitener_;
  VectorXd floor_;
};

/// Shuffled passes over a table. Threads gather tiles side by side, and take turns to step.
class Epochs {
 public:
  Epochs(const Table& table, const Basis& basis, Random random, Index batch_size, const Workers& workers)
      : design_(table, basis), random_(random), order_(table.rows), batch_size_(batch_size), workers_(workers) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  /// Returns false if the stepper ended the run.
  bool run(Stepper& stepper, Index epochs) {
    constexpr Index kPieceRows = 4 * kTileRows;
    const Rows all{0, std::ssize(order_), order_.data()};
    const Index pieces = ceil_divide(batch_size_, kPieceRows);  // per batch
    // Handing over the turn costs about as much as gathering a few thousand values.
    const bool worth_sharing = std::min(batch_size_, kPieceRows) * design_.columns() >= 2048;
    const Workers useful = workers_.for_cycles(worth_sharing ? 4 * static_cast<double>(all.count * design_.columns()) : 0);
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
          for (Index t = 0; t < count; ++t) design_.fill(piece.slice(t * kTileRows, kTileRows), tiles[t]);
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

/// Rounds of whole epochs, each restarted from the best average so far. The Gram tells exactly how
/// far an average is from the optimum. A round that fails to halve that is held back by noise or by
/// rows of high leverage, and the next one takes half the rate for twice as long.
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
    const MatrixXd gradient = times(system.sums(), stepper.chart.fits(x)).topRows(unknowns).cast<double>();
    return (stepper.whitener.transpose() * gradient).colwise().squaredNorm();
  };
  const ArrayXd totals = system.sums().diagonal().tail(targets).cast<double>();
  const ArrayXd perfect = kUnit * system.gram.unmixed_norms().tail(targets).array().square() + 1e-40;
  const ArrayXd least_losses = (totals - gaps(MatrixXd::Zero(unknowns, targets))).max(perfect);
  const auto excess = [&](const MatrixXd& x) {
    return (gaps(x) / least_losses).maxCoeff<Eigen::PropagateNaN>();
  };
  MatrixXd best = stepper.x;
  double least = excess(best);
  auto length = static_cast<Index>(std::ceil((batch_size == rows ? 1 : 8) / stepper.rate));
  for (bool going = true; going;) {
    going = epochs.run(stepper, length);
    const double reached = excess(stepper.average());
    if (!(reached < least / 2) && length < schedule.max_steps) stepper.rate /= 2, length *= 2;
    if (reached < least) best = stepper.average(), least = reached;
    if (!stepper.run.converged) stepper.x = best;
    stepper.restart();
    if (tests_tol(schedule) && least <= schedule.tol) stepper.run.converged = true, going = false;
  }
}

}  // namespace

Run sgd(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers) {
  const bool tuned = !schedule.learning_rate;
  const Index batch_size = schedule.batch_size;
  const Index pilot_rows = std::max<Index>(4096, 32 * terms->size());
  const auto features_used = [&](Table table) {
    if (terms->features() == 0) table.features.clear();
    return table;
  };
  // The pilot stands for this many batches, and so does its share of the penalty.
  const double pilot_batches = ratio(pilot_rows, batch_size);
  Objective pilot_objective = objective;
  pilot_objective.l2 *= pilot_batches;
  std::optional<Gram> pilot;
  if (tuned || tests_tol(schedule)) {
    check_gram_size(terms->size(), 1);
    Sample sample(source, pilot_rows);
    Random copy = random;  // the batches are the same with and without a pilot
    sample.draw(copy);
    pilot = faithful_gram(features_used(sample.table()), sample.table().all(), terms, workers);
  }
  const Setting setting(terms, tuned ? pilot_objective : objective, schedule, pilot ? &*pilot : nullptr, workers);
  Stepper stepper(setting.coordinates(), schedule);
  const double share = tuned ? 1 / pilot_batches : 1;

  Sample sample(source, batch_size);
  const Table table = features_used(sample.table());
  const Design design(table, setting.coordinates().basis);
  Tile<double> tile(std::min(batch_size, kTileRows), design.columns());
  const auto run_steps = [&](double count) {
    for (Index step = 0; static_cast<double>(step) < count; ++step) {
      workers.poll();
      sample.draw(random);
      stepper.add(design, table.all(), tile);
      if (!stepper.step(share)) return false;
    }
    return true;
  };

  if (tuned) {
    // Each step leaves 1 − rate of the starting error. After that, an average over N rows has an
    // excess loss of unknowns/N times the least.
    const double rate = whitened_rate(batch_size, stepper.x.rows());
    stepper.rate = rate * pilot_batches;
    stepper.whitener = setting.factor.w.cast<double>();
    stepper.may_diverge = false;
    if (run_steps(std::min(50 / rate, std::floor(ratio(schedule.max_steps, 2))))) {
      stepper.restart();
      const double enough = ratio(stepper.x.rows(), batch_size) / (tests_tol(schedule) ? schedule.tol : 0);
      if (run_steps(enough)) stepper.run.converged = true;
    }
    stepper.x = stepper.average();
  } else if (tests_tol(schedule)) {
    const Stationarity test(pilot.value(), pilot_objective, workers);
    for (double length = 16; !stepper.run.converged && run_steps(length); length *= 2) {
      stepper.run.converged = test.reached(stepper, length / pilot_batches, schedule.tol);
      stepper.restart();
    }
  } else {
    run_steps(std::numeric_limits<double>::infinity());
  }
  if (stepper.recording()) stepper.add(design, table.all(), tile), stepper.close(share);
  stepper.run.solution = setting.solution(stepper.x);
  return std::move(stepper.run);
}

Run sgd(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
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

Textbook::Textbook(const std::shared_ptr<const Terms>& terms, const Objective& objective,
                   Schedule schedule)
    : basis_(Basis::raw(terms, schedule.init.cols())),
      coordinates_(basis_, no_mixing_, objective, VectorXd::Ones(basis_.columns())),
      schedule_(std::move(schedule)),
      stepper_(coordinates_, schedule_),
      tile_(kTileRows, basis_.columns()) {}

bool Textbook::step(const Table& batch, const Workers& workers) {
  check_values(batch, batch.all(), workers);
  schedule_.batch_size = batch.rows;
  stepper_.add(Design(batch, basis_), batch.all(), tile_);
  return stepper_.step(1);
}

Run Textbook::finish(const Table& last_batch) {
  if (stepper_.recording()) {
    stepper_.add(Design(last_batch, basis_), last_batch.all(), tile_);
    stepper_.close(1);
  }
  const Matrix<Dd> fits = stepper_.chart.fits(stepper_.x);
  stepper_.run.solution = make_solution(nullptr, coordinates_, fits, times(coordinates_.to_raw, fits));
  return std::move(stepper_.run);
}

}  // namespace gramfit
