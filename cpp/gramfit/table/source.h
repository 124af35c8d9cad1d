// An endless supply of rows: uniform features, a polynomial in each, and normal noise.
#pragma once

#include "gramfit/base/matrix.h"
#include "gramfit/table/random.h"
#include "gramfit/table/table.h"

namespace gramfit {

struct Source {
  MatrixXd coef;  ///< coef(k − 1, j) multiplies x_j^k
  double intercept;
  VectorXd low;
  VectorXd high;
  double noise;
};

/// A batch of rows that can be drawn afresh, feature by feature and then the noise.
class Sample {
 public:
  Sample(const Source& source, Index rows);
  Sample(const Sample&) = delete;  // the table points into the values
  Sample& operator=(const Sample&) = delete;
  ~Sample() = default;

  void draw(Random& random);

  [[nodiscard]] const Table& table() const { return table_; }

  /// The features and then y, with rows to spare at the end. The sample is spent.
  MatrixXd release() { return std::move(values_); }

 private:
  const Source& source_;
  MatrixXd values_;
  Table table_;
};

}  // namespace gramfit
