#include "gramfit/gram/merge.h"

#include "gramfit/gram/cholesky.h"

namespace gramfit {
namespace {

Basis joint_basis(const std::vector<Gram>& parts, const std::shared_ptr<const Terms>& terms) {
  Basis joint = Basis::raw(terms, parts.front().basis.targets());
  const Index count = std::ssize(parts);
  ArrayXd root_shares(count);
  Eigen::ArrayXXd shifts(count, joint.variables());
  Eigen::ArrayXXd means = shifts;
  Eigen::ArrayXXd deviations = shifts;
  for (Index p = 0; p < count; ++p) {
    const Gram& part = parts[p];
    const Matrix<Dd> unmixed = part.mixing ? part.unmixed_sums() : Matrix<Dd>();
    root_shares[p] = scaled(std::sqrt(part.sums(0, 0).high), -part.basis.weight_exponent);
    for (Index v = 0; v < joint.variables(); ++v) {
      const Index own = part.basis.counterpart(joint, v);
      const auto [shift, exponent] = part.basis.axes[own];
      const auto [mean, deviation] =
          moments(part.mixing ? unmixed : part.sums, part.basis.column_of(own));
      shifts(p, v) = shift;
      means(p, v) = scaled(mean, -exponent);
      deviations(p, v) = scaled(deviation, -exponent);
    }
  }
  const double root_weight = root_shares.matrix().hypotNorm();
  joint.weight_exponent = normalising_exponent(root_weight);
  root_shares /= root_weight;
  Index heaviest = 0;
  root_shares.maxCoeff(&heaviest);
  for (Index v = 0; v < joint.variables(); ++v) {
    const auto about = [&](double centre) { return shifts.col(v) - centre + means.col(v); };
    const double anchor = shifts(heaviest, v);
    const double shift = anchor + (root_shares.square() * about(anchor)).sum();
    const double spread = std::hypot((root_shares * about(shift)).matrix().hypotNorm(),
                                     (root_shares * deviations.col(v)).matrix().hypotNorm());
    joint.axes[v] = {shift, normalising_exponent(spread > 0 ? spread : std::abs(shift))};
  }
  return joint;
}

void add_up(const std::vector<Gram>& parts, const std::vector<Sparse>& maps, Gram& total) {
  ArrayXd variances = ArrayXd::Zero(total.basis.columns());
  for (std::size_t p = 0; p < parts.size(); ++p) {
    const Sparse map = total.mixing ? times(maps[p], *total.mixing) : maps[p];
    Matrix<Dd> sums = congruence(parts[p].sums, map);
    total.sums = p == 0 ? std::move(sums) : total.sums + sums;
    // A faithful part is exact for every fit, so only this sum's own rounding counts as noise.
    variances += magnitudes(map, 6 * kUnit * column_norms(parts[p].sums)).array().square();
  }
  total.noise = variances.sqrt();
}

}  // namespace

Gram merge(std::span<const Gram* const> parts, const std::shared_ptr<const Terms>& terms,
           const Workers& workers) {
  Gram total{.rounding = VectorXd::Zero(terms->features()), .precise = true};
  std::vector<Gram> aligned;
  aligned.reserve(parts.size());
  for (const Gram* part : parts) {
    if (part->rows == 0) continue;
    aligned.push_back(*part);
    total.rows += part->rows;
    total.log_weights += part->log_weights;
    total.rounding = total.rounding.cwiseMax(part->rounding.head(terms->features()));
    total.inherited_error = std::max(total.inherited_error, part->inherited_error);
  }
  total.basis = joint_basis(aligned, terms);
  std::vector<Sparse> maps;
  maps.reserve(aligned.size());
  for (Gram& part : aligned) maps.push_back(part.align(total.basis));

  // Each part holds its own small directions to full precision. Where the plain total would lose
  // them, add the parts again as residuals.
  add_up(aligned, maps, total);
  const VectorXd unmixed_norms = column_norms(total.sums);
  for (int round = 0; round < kMostMixings; ++round) {
    const auto change = weak_residuals(total.sums, total.terms(), workers);
    if (!change) break;
    total.mix(*change);
    add_up(aligned, maps, total);
    flush_cancelled(total.sums, magnitudes(*total.mixing, unmixed_norms));
  }
  return total;
}

}  // namespace gramfit
