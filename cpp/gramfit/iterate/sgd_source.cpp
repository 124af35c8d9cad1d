#include "gramfit/gram/passes.h"
#include "gramfit/iterate/setting.h"
#include "gramfit/iterate/sgd.h"

namespace gramfit {
namespace {

Table features_used(Table table, const Terms& terms) {
  if (terms.features() == 0) table.features.clear();
  return table;
}

Run run_on_source(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
                  const Objective& objective, const Schedule& schedule, const Workers& workers) {
  const bool tuned = !schedule.learning_rate;
  const Index batch_size = schedule.batch_size;
  const Index pilot_rows = std::max<Index>(4096, 32 * terms->size());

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
    pilot =
        faithful_gram(features_used(sample.table(), *terms), sample.table().all(), terms, workers);
  }
  const Setting setting(terms, tuned ? pilot_objective : objective, schedule,
                        pilot ? &*pilot : nullptr, workers);
  Stepper stepper(setting.coordinates(), schedule);
  const double share = tuned ? 1 / pilot_batches : 1;

  Sample sample(source, batch_size);
  const Table table = features_used(sample.table(), *terms);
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
      const double enough =
          ratio(stepper.x.rows(), batch_size) / (tests_tol(schedule) ? schedule.tol : 0);
      if (run_steps(enough)) stepper.run.converged = true;
    }
    if (!(schedule.gradient_tol && stepper.run.converged)) stepper.x = stepper.average();
  } else if (tests_tol(schedule)) {
    const Stationarity test(pilot.value(), pilot_objective, workers);
    double length = 16;
    while (!stepper.run.converged && run_steps(length)) {
      stepper.run.converged = test.reached(stepper, length / pilot_batches, schedule.tol);
      stepper.restart();
      length *= 2;
    }
  } else {
    run_steps(kInfinity);
  }
  if (stepper.recording()) stepper.add(design, table.all(), tile), stepper.close(share);
  stepper.run.solution = setting.solution(stepper.x);
  return std::move(stepper.run);
}

}  // namespace

Run sgd(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers) {
  try {
    return run_on_source(source, random, terms, objective, schedule, workers);
  } catch (const Divergence& divergence) {
    Source corner = source;  // no row is longer than the farthest corner of the box
    corner.low = corner.high = source.low.cwiseAbs().cwiseMax(source.high.cwiseAbs());
    Sample sample(corner, 1);
    sample.draw(random);
    const double longest = row_lengths(features_used(sample.table(), *terms), terms).longest;
    throw Divergence(divergence.step,
                     1 / (static_cast<double>(schedule.batch_size) * longest + objective.l2));
  }
}

}  // namespace gramfit
