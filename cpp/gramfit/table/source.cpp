#include "gramfit/table/source.h"

#include "gramfit/base/polynomial.h"

namespace gramfit {

Sample::Sample(const Source& source, Index rows)
    : source_(source), values_(round_up(rows, Random::kGroup), source.coef.cols() + 1) {
  const auto field = [&](Index first, Index width) {
    const Field::Chunk chunk{
        .data = reinterpret_cast<const std::byte*>(values_.col(first).data()),
        .first_row = 0,
        .rows = rows,
        .row_stride = sizeof(double),
        .column_stride = values_.rows() * Index{sizeof(double)},
    };
    return Field{.width = width, .chunks = {chunk}};
  };
  const Index features = source.coef.cols();
  table_ = {.rows = rows, .features = {field(0, features)}, .targets = {field(features, 1)}};
}

void Sample::draw(Random& random) {
  const Index features = source_.coef.cols();
  const Index rows = values_.rows();
  const auto column = [&](Index j) { return std::span(values_.col(j).data(), rows); };
  for (Index j = 0; j < features; ++j) {
    random.uniform(column(j), source_.low[j], source_.high[j] - source_.low[j]);
  }
  random.normal(column(features));

  constexpr Index kChains = Random::kGroup / kLanes;
  const Vec intercept = broadcast(source_.intercept);
  const Vec noise = broadcast(source_.noise);
  for (Index i = 0; i < rows; i += Random::kGroup) {
    double* y = &values_(i, features);
    std::array<Vec, kChains> sum{};
    for (Index c = 0; c < kChains; ++c)
      sum[c] = multiply_add(load(y + c * kLanes), noise, intercept);
    const auto x = [&](Index j, Index c) { return load(&values_(i + c * kLanes, j)); };
    add_polynomials(source_.coef, x, sum);
    for (Index c = 0; c < kChains; ++c) store(y + c * kLanes, sum[c]);
  }
}

}  // namespace gramfit
