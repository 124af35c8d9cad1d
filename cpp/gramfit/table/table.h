// The caller's data, read where it lies.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "gramfit/base/matrix.h"
#include "gramfit/table/absorbed.h"
#include "gramfit/table/field.h"

namespace gramfit {

inline Index total_width(const std::vector<Field>& fields) {
  Index width = 0;
  for (const Field& field : fields) width += field.width;
  return width;
}

struct Table {
  Index rows = 0;
  std::vector<Field> features;
  std::vector<Field> targets;
  std::optional<Field> weights;
  const bool* keep = nullptr;  ///< if not null, rows marked false count as having no weight
  std::shared_ptr<const Absorbed> absorbed;  ///< if set, only its own basis may be used

  [[nodiscard]] Rows all() const { return {.first = 0, .count = rows}; }
  [[nodiscard]] bool weighted() const { return weights || keep != nullptr; }
  [[nodiscard]] Index variables() const { return total_width(features) + total_width(targets); }

  /// Field::rounding() for each feature.
  [[nodiscard]] VectorXd feature_rounding() const {
    VectorXd rounding(total_width(features));
    for (Index first = 0; const Field& field : features) {
      rounding.segment(first, field.width).setConstant(field.rounding());
      first += field.width;
    }
    return rounding;
  }
};

/// A value that cannot be fitted. Columns count through features, targets and then the weights.
struct BadValue : std::exception {
  BadValue(Index row, Index column, double value) : row(row), column(column), value(value) {}
  Index row;
  Index column;
  double value;
};

}  // namespace gramfit
