#include "gramfit/gram/recode.h"

#include <map>
#include <stdexcept>

namespace gramfit {
namespace {

bool is_kept(const Origin& origin) { return origin.count == 1 && origin.sign == 1; }

/// Writes the new columns in terms of the old. A term has at most one dummy of each column, and its
/// features rise, so each product that it expands into is an old term.
template <class Scalar>
Sparse<Scalar> recoding_map(const Basis& old, const Terms& terms, std::span<const Origin> origins) {
  std::vector<std::map<Index, Scalar>> columns(terms.size());
  columns[0][0] = 1.0;
  for (Index t = 1; t < terms.size(); ++t) {
    const Origin& origin = origins[terms[t].feature];
    const bool kept = is_kept(origin);
    for (const auto& [row, value] : columns[terms[t].parent]) {
      Scalar constant = origin.constant;
      for (Index f = origin.first; f < origin.first + origin.count; ++f) {
        const Index product = old.terms->product(row, f);
        if (product == old.terms->size() || (*old.terms)[product] != Terms::Term{row, f}) {
          throw std::invalid_argument(
              "the earlier rows held too few levels to sum the products that these need; "
              "list the levels with categorical=");
        }
        columns[t][product] += kept ? value : scaled(value * origin.sign, -old.axes[f].exponent);
        if (!kept) constant += Scalar(origin.sign * old.axes[f].shift);
      }
      if (!is_zero(constant)) columns[t][row] += value * constant;
    }
  }
  return build_sparse<Scalar>(old.columns(), terms.size() + old.targets(), [&](Index j, auto emit) {
    if (j >= terms.size()) return emit(old.terms->size() + j - terms.size(), 1.0);
    for (const auto& [row, value] : columns[j]) emit(row, value);
  });
}

}  // namespace

CertifiedGram recoded(const CertifiedGram& gram, const std::shared_ptr<const Terms>& terms,
                      std::span<const Origin> origins, const Workers& workers) {
  const Basis& old = gram->basis;
  check_gram_size(terms->size(), old.targets());
  Gram result{.basis = {.terms = terms, .weight_exponent = old.weight_exponent},
              .precision = Precision::kCertified,
              .rows = gram->rows,
              .log_weights = gram->log_weights,
              .rounding = gram->rounding,
              .inherited_error = gram->inherited_error};
  for (const Origin& origin : origins) {
    result.basis.axes.push_back(is_kept(origin) ? old.axes[origin.first] : Basis::Axis{});
  }
  for (Index k = 0; k < old.targets(); ++k) result.basis.axes.push_back(old.target(k));
  for (VectorXd* each :
       {&result.rounding.units, &result.rounding.log_sizes, &result.rounding.nonzeros}) {
    if (each->size() == 0) continue;
    *each = VectorXd::NullaryExpr(terms->features(), [&](Index f) {
              return is_kept(origins[f]) ? (*each)[origins[f].first] : 0;
            }).eval();
  }

  // Columns that are only copied keep their certificate. Others must be combined without rounding.
  const bool combines = std::ranges::any_of(origins, [](Origin o) { return o.constant != 0; });
  if (combines || gram->exact || gram->baseline.size() > 0) {
    result.set_exact(gram->own_sums<Big>()->transformed(recoding_map<Big>(old, *terms, origins)));
  } else {
    result.sums = gram->sums.transformed(recoding_map<Dd>(old, *terms, origins));
  }
  return {std::make_shared<const Gram>(std::move(result)), workers};
}

}  // namespace gramfit
