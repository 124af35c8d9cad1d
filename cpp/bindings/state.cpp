// The core's values as dictionaries of numbers and arrays, which is all that a pickle holds of
// them. Stored pickles depend on these keys: change them only with a new format version.
#include "bindings/bindings.h"
#include "gramfit/model/covariance.h"

namespace gramfit::bindings {
namespace {

/// Each type lists its members once, for writing and for reading.
template <class Archive>
void members(Archive& archive, Basis& basis) {
  archive("axes", basis.axes);
  archive("weight_exponent", basis.weight_exponent);
}

template <class Archive>
void members(Archive& archive, Gram& gram) {
  members(archive, gram.basis);
  archive("mixing", gram.mixing);
  archive("sums", gram.sums);
  archive("rows", gram.rows);
  archive("log_weights", gram.log_weights);
  archive("rounding", gram.rounding);
  archive("noise", gram.noise);
  archive("precise", gram.precise);
  archive("inherited_error", gram.inherited_error);
}

template <class Archive>
void members(Archive& archive, Solution& solution) {
  members(archive, solution.basis);
  archive("fits", solution.fits);
  archive("cancels", solution.cancels);
  archive("params", solution.params);
  archive("rows", solution.rows);
  archive("residual_norms", solution.residual_norms);
  archive("total_norms", solution.total_norms);
  archive("rank", solution.rank);
  archive("undetermined", solution.undetermined);
  archive("digits", solution.digits);
  archive("gram", solution.gram);
  archive("feature_root", solution.feature_root);
}

template <class Archive>
void members(Archive& archive, Spread& spread) {
  members(archive, spread.basis);
  archive("root", spread.root);
  archive("cancels", spread.cancels);
}

using Axes = std::vector<std::pair<double, int>>;
using Planes = std::pair<MatrixXd, MatrixXd>;  // high and low parts

template <class Value>
py::dict write(const Value& value);
template <class Value>
Value read(const py::dict& state, const TermsPtr& terms);

struct Writer {
  py::dict state;

  template <class T>
  static py::object plain(const T& value) {
    return py::cast(value, py::return_value_policy::copy);
  }
  static py::object plain(const Matrix<Dd>& matrix) {
    return plain(Planes(matrix.cast<double>(), matrix.unaryExpr([](Dd x) { return x.low; })));
  }
  static py::object plain(const std::vector<Basis::Axis>& axes) {
    Axes pairs;
    for (const auto [shift, exponent] : axes) pairs.emplace_back(shift, exponent);
    return plain(pairs);
  }
  static py::object plain(const std::optional<Sparse>& map) {
    return map ? plain(Matrix<Dd>(*map)) : py::none();
  }
  static py::object plain(const std::shared_ptr<const Gram>& gram) {
    return gram ? py::object(write(*gram)) : py::none();
  }

  template <class T>
  void operator()(const char* key, const T& value) {
    state[key] = plain(value);
  }
};

struct Reader {
  py::dict state;
  TermsPtr terms;

  template <class T>
  static void assign(T& value, py::handle plain) {
    value = plain.cast<T>();
  }
  static void assign(Matrix<Dd>& matrix, py::handle plain) {
    const auto [high, low] = plain.cast<Planes>();
    matrix = high.binaryExpr(low, [](double a, double b) { return Dd(a, b); });
  }
  static void assign(std::vector<Basis::Axis>& axes, py::handle plain) {
    for (const auto& [shift, exponent] : plain.cast<Axes>()) axes.push_back({shift, exponent});
  }
  static void assign(std::optional<Sparse>& map, py::handle plain) {
    if (plain.is_none()) return;
    Matrix<Dd> dense;
    assign(dense, plain);
    map = build_sparse(dense.rows(), dense.cols(), [&](Index j, auto emit) {
      for (Index i = 0; i < dense.rows(); ++i) emit(i, dense(i, j));
    });
  }
  void assign(std::shared_ptr<const Gram>& gram, py::handle plain) const {
    if (!plain.is_none()) gram = std::make_shared<Gram>(read<Gram>(plain.cast<py::dict>(), terms));
  }

  template <class T>
  void operator()(const char* key, T& value) const {
    assign(value, py::object(state[key]));
  }
};

template <class Value>
py::dict write(const Value& value) {
  Writer writer;
  members(writer, const_cast<Value&>(value));  // NOLINT(*-const-cast): the writer only reads
  return writer.state;
}

template <class Value>
Value read(const py::dict& state, const TermsPtr& terms) {
  Value value;
  value.basis.terms = terms;
  const Reader reader{state, terms};
  members(reader, value);
  return value;
}

}  // namespace

void bind_state(py::module_& module) {
  module.def("state_of", &write<Gram>);
  module.def("state_of", &write<Solution>);
  module.def("state_of", &write<Spread>);
  module.def("restore_gram", &read<Gram>);
  module.def("restore_solution", &read<Solution>);
  module.def("restore_spread", &read<Spread>);
}

}  // namespace gramfit::bindings
