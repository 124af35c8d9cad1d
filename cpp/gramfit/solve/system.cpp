#include "gramfit/solve/system.h"

#include "gramfit/solve/rounding.h"

namespace gramfit {

System::System(const Gram& gram, const Objective& objective)
    : gram(gram),
      rounding(gram.mixing ? magnitudes(*gram.mixing, rounding_sizes(gram)) : rounding_sizes(gram)),
      coordinates(gram.basis, gram.mixing, objective,
                  objective.intercept ? VectorXd() : column_norms(gram.sums) + rounding) {
  if (objective.l2 > 0) {
    // On a column of minute values the penalty's square could overflow: shrink such columns.
    const Sparse root = coordinates.penalty_root();
    const VectorXd sizes = magnitudes(root, VectorXd::Ones(root.rows()));
    if (sizes.head(unknowns()).maxCoeff() > 1e100) {
      coordinates.substitute(build_sparse(sizes.size(), sizes.size(), [&](Index j, auto emit) {
        emit(j, j < unknowns() && sizes[j] > 1 ? scaled(1.0, normalising_exponent(sizes[j])) : 1.0);
      }));
    }
  }
  assemble();
}

void System::substitute(const Sparse& change) {
  coordinates.substitute(change);
  assemble();
}

void System::assemble() {
  const std::optional<Sparse>& map = coordinates.to_gram;
  noise = map ? magnitudes(*map, gram.noise) : gram.noise;
  if (map) own_sums_ = congruence(gram.sums, *map);
  if (coordinates.objective.l2 == 0) return;
  if (!map) own_sums_ = gram.sums;
  const Sparse root = coordinates.penalty_root();
  own_sums_ += times(Sparse(root.transpose()), root);
  noise += 2 * kUnit * column_norms(own_sums_);
}

}  // namespace gramfit
