#include "gramfit/iterate/sgd.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {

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
  stepper_.run.solution =
      make_solution(nullptr, coordinates_, fits, times(coordinates_.to_raw, fits));
  return std::move(stepper_.run);
}

}  // namespace gramfit
