#include "gramfit/tiles/terms.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace gramfit {

Terms::Terms(std::vector<Index> categories, Index degree, bool interactions)
    : categories_(std::move(categories)), degree_(degree), interactions_(interactions) {
  if (degree > kMaxDegree) {
    throw std::length_error("degree=" + std::to_string(degree) + " is above the limit of " +
                            std::to_string(kMaxDegree));
  }
  const auto add = [&](Index parent, Index feature) {
    if (size() > kMaxTerms) {
      throw std::length_error("degree=" + std::to_string(degree) +
                              (interactions ? " with interactions" : "") + " on " +
                              std::to_string(features()) + " features exceeds the limit of " +
                              std::to_string(kMaxTerms) + " terms");
    }
    terms_.push_back({parent, feature});
  };
  terms_.push_back({-1, -1});
  for (Index f = 0; f < features(); ++f) add(0, f);
  for (Index power = 2, parent = 1; power <= degree; ++power) {
    for (const Index parents_end = size(); parent < parents_end; ++parent) {
      const Index last = terms_[parent].feature;
      for (Index f = last; f < (interactions ? features() : last + 1); ++f) {
        if (categories_[f] < 0 || categories_[f] != categories_[last]) add(parent, f);
      }
    }
  }
}

Index Terms::product(Index parent, Index feature) const {
  if (parent == 0) return 1 + feature;
  return std::ranges::lower_bound(terms_, Term{parent, feature}) - terms_.begin();
}

}  // namespace gramfit
