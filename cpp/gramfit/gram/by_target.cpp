#include "gramfit/gram/by_target.h"

namespace gramfit {
namespace {

template <class Scalar>
Sums<Scalar> with_one_target(const Sums<Scalar>& sums, Index k) {
  const Index terms = sums.terms();
  Sums<Scalar> result{sums.products.leftCols(terms + 1), sums.squares.segment(k, 1),
                      sums.noise.head(terms + 1)};
  result.products.col(terms) = sums.products.col(terms + k);
  result.noise[terms] = sums.noise[terms + k];
  return result;
}

}  // namespace

std::vector<Gram> by_target(const Gram& gram) {
  Gram common = gram;
  common.sums = {};
  common.baseline = {};
  common.basis.axes.resize(gram.basis.terms->features());
  std::vector<Gram> grams(gram.basis.targets(), common);
  for (Index k = 0; Gram& own : grams) {
    own.basis.axes.push_back(gram.basis.target(k));
    own.sums = with_one_target(gram.sums, k);
    if (gram.baseline.size() > 0) own.baseline = Shifted<Dd>(gram.baseline.col(k));
    if (gram.exact) own.exact = std::make_shared<const Sums<Big>>(with_one_target(*gram.exact, k));
    ++k;
  }
  return grams;
}

}  // namespace gramfit
