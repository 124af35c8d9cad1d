#include "gramfit/tiles/terms.h"

#include <algorithm>
#include <numeric>
#include <set>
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

Terms::Terms(std::vector<Index> categories, const std::vector<std::vector<Index>>& monomials,
             const std::vector<Role>& roles, Role divisors)
    : Terms(std::move(categories), 1, false) {
  std::vector<std::set<std::vector<Index>>> by_degree(2);
  for (const std::vector<Index>& monomial : monomials) {
    if (monomial.empty() || !std::ranges::is_sorted(monomial) || monomial.front() < 0 ||
        monomial.back() >= features() || roles.size() != monomials.size()) {
      throw std::invalid_argument("a term is no product of the features");
    }
    degree_ = std::max<Index>(degree_, std::ssize(monomial));
    if (degree_ > kMaxDegree) {
      throw std::length_error("a term's degree is above the limit of " +
                              std::to_string(kMaxDegree));
    }
    interactions_ = interactions_ || monomial.front() != monomial.back();
    by_degree.resize(degree_ + 1);
    by_degree[monomial.size()].insert(monomial);
  }
  for (Index degree = degree_, count = size(); degree > 1; --degree) {
    count += std::ssize(by_degree[degree]);
    for (const std::vector<Index>& monomial : by_degree[degree]) {
      for (Index k = 0; k < degree; ++k) {
        std::vector<Index> divisor = monomial;
        divisor.erase(divisor.begin() + k);
        by_degree[degree - 1].insert(std::move(divisor));
      }
      if (count + std::ssize(by_degree[degree - 1]) > kMaxTerms) {
        throw std::length_error("with their divisors, the products exceed the limit of " +
                                std::to_string(kMaxTerms) + " terms");
      }
    }
  }
  for (Index degree = 2; degree <= degree_; ++degree) {
    for (const std::vector<Index>& monomial : by_degree[degree]) {
      terms_.push_back({find(std::span(monomial).first(degree - 1)), monomial.back()});
    }
  }
  roles_.assign(size(), divisors);
  roles_[0] = Role::kFitted;
  for (std::size_t m = 0; m < monomials.size(); ++m) roles_[find(monomials[m])] = roles[m];
  if (std::ranges::count(roles_, Role::kFitted) == size()) roles_.clear();
}

Index Terms::find(std::span<const Index> monomial) const {
  return std::accumulate(monomial.begin(), monomial.end(), Index{0},
                         [this](Index parent, Index feature) { return product(parent, feature); });
}

bool Terms::instrumented() const { return std::ranges::count(roles_, Role::kInstrument) > 0; }

std::shared_ptr<const Terms> Terms::fitting(Role also) const {
  const auto terms = std::make_shared<Terms>(*this);
  for (Role& role : terms->roles_) {
    role = role == Role::kFitted || role == also ? Role::kFitted : Role::kOmitted;
  }
  return terms;
}

Index Terms::product(Index parent, Index feature) const {
  if (parent == 0) return 1 + feature;
  return std::ranges::lower_bound(terms_, Term{parent, feature}) - terms_.begin();
}

}  // namespace gramfit
