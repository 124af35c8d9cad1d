// The core's values as dictionaries of numbers and arrays, which is all that a pickle holds of
// them. Stored pickles depend on these keys: change them only with a new format version.
#include "bindings/levels.h"
#include "gramfit/gram/certified.h"
#include "gramfit/model/restore.h"

namespace gramfit::bindings {
namespace {

/// Each type lists its members once, for writing and for reading.
void members(auto& archive, Basis& basis) {
  archive("axes", basis.axes);
  archive("weight_exponent", basis.weight_exponent);
}

template <class Scalar>
void members(auto& archive, Sums<Scalar>& sums) {
  archive("products", sums.products);
  archive("squares", sums.squares);
  archive("noise", sums.noise);
}

void members(auto& archive, Combination& combination) {
  archive("values", static_cast<Matrix<Dd>&>(combination.values));
  archive("exact", static_cast<Matrix<Big>&>(combination.exact));
  archive("cancels", combination.cancels);
}

void members(auto& archive, Rounding& rounding) {
  archive("units", rounding.units);
  archive("log_sizes", rounding.log_sizes);
  archive("nonzeros", rounding.nonzeros);
  archive("resolution", rounding.resolution);
  if (archive.has("inherited")) archive("inherited", rounding.inherited);
}

void members(auto& archive, Gram& gram) {
  members(archive, gram.basis);
  archive("rows", gram.rows);
  archive("log_weights", gram.log_weights);
  archive("inherited_error", gram.inherited_error);
  if (archive.format_1()) return;
  archive("exact", gram.exact);
  if (!gram.exact) archive("sums", gram.sums);
  archive("precision", reinterpret_cast<std::uint8_t&>(gram.precision));
  archive("baseline", static_cast<Matrix<Dd>&>(gram.baseline));
  archive("rounding", gram.rounding);
}

void members(auto& archive, Solution& solution) {
  members(archive, solution.basis);
  archive("params", solution.params);
  archive("rows", solution.rows);
  archive("residual_norms", solution.residual_norms);
  archive("total_norms", solution.total_norms);
  archive("rank", solution.rank);
  archive("undetermined", solution.undetermined);
  archive("digits", solution.digits);
  archive("gram", solution.gram);
  archive("feature_root", solution.feature_root);
  if (archive.format_1()) return;
  archive("fit", solution.fit);
  archive("centred", solution.centred);
}

void members(auto& archive, Covariance& covariance) {
  members(archive, covariance.basis);
  if (archive.format_1()) return;
  archive("root", covariance.root);
  archive("unknown", covariance.unknown);
  archive("undetermined", covariance.undetermined);
}

using Axes = std::vector<std::pair<double, int>>;

/// A matrix of longer numbers is the sum of matrices of doubles, the largest first.
using Planes = std::vector<MatrixXd>;

template <class T>
concept Composite =
    std::is_same_v<T, Rounding> || std::is_same_v<T, Combination> || std::is_same_v<T, Sums<Dd>> ||
    std::is_same_v<T, Sums<Big>> || std::is_same_v<T, Gram> || std::is_same_v<T, Solution> ||
    std::is_same_v<T, Covariance>;

struct StateWriter {
  py::dict state;

  static bool format_1() { return false; }
  static bool has(const char*) { return true; }

  template <class T>
  static py::object plain(const T& value) {
    if constexpr (Composite<T>) {
      StateWriter writer;
      members(writer, const_cast<T&>(value));  // NOLINT(*-const-cast): the writer only reads
      return writer.state;
    } else {
      return py::cast(value, py::return_value_policy::copy);
    }
  }
  template <int kColumns>
  static py::object plain(const Eigen::Matrix<Dd, Eigen::Dynamic, kColumns>& matrix) {
    return plain(
        Planes{matrix.template cast<double>(), matrix.unaryExpr([](Dd x) { return x.low; })});
  }
  template <int kColumns>
  static py::object plain(const Eigen::Matrix<Big, Eigen::Dynamic, kColumns>& matrix) {
    Matrix<Big> rest = matrix;
    Planes planes;
    do {
      MatrixXd& plane = planes.emplace_back(rest.rows(), rest.cols());
      for (Index i = 0; i < rest.size(); ++i) plane(i) = rest(i).peel();
    } while (std::ssize(planes) < Big::kParts && (rest.array() != Big()).any());
    return plain(planes);
  }
  static py::object plain(const std::vector<Basis::Axis>& axes) {
    Axes pairs;
    for (const auto [shift, exponent] : axes) pairs.emplace_back(shift, exponent);
    return plain(pairs);
  }
  template <class T>
  static py::object plain(const std::shared_ptr<const T>& value) {
    return value ? plain(*value) : py::none();
  }

  template <class T>
  void operator()(const char* key, const T& value) {
    state[key] = plain(value);
  }
};

struct StateReader {
  py::dict state;
  TermsPtr terms;

  [[nodiscard]] bool format_1() const {
    return state.contains("mixing") || state.contains("cancels");
  }

  [[nodiscard]] bool has(const char* key) const { return state.contains(key); }

  template <class T>
  [[nodiscard]] T get(const char* key) const {
    T value;
    (*this)(key, value);
    return value;
  }

  void upgrade(Gram& gram) const {
    const Matrix<Dd> mixing = state["mixing"].is_none() ? Matrix<Dd>() : get<Matrix<Dd>>("mixing");
    gram.rounding.units = get<VectorXd>("rounding");
    upgrade_format_1(gram, get<Matrix<Dd>>("sums"), get<VectorXd>("noise"), mixing,
                     get<bool>("precise"));
  }
  void upgrade(Solution& solution) const {
    const auto with_targets = get<Matrix<Dd>>("fits");
    solution.fit = {Shifted<Dd>(with_targets.topRows(std::min(with_targets.rows(), terms->size()))),
                    get<bool>("cancels") ? kInfinity : 0};
  }
  void upgrade(Covariance& covariance) const {
    covariance.root = {Shifted<Dd>(get<Matrix<Dd>>("root")), get<bool>("cancels") ? kInfinity : 0};
  }

  template <class T>
  void assign(T& value, py::handle plain) const {
    if constexpr (Composite<T>) {
      const StateReader reader{plain.cast<py::dict>(), terms};
      members(reader, value);
      if constexpr (requires { value.basis; }) {
        value.basis.terms = terms;
        if (reader.format_1()) reader.upgrade(value);
        complete_restored(value);
      }
    } else {
      value = plain.cast<T>();
    }
  }
  template <class Scalar, int kColumns>
    requires(kIsDd<Scalar> || kIsBig<Scalar>)
  void assign(Eigen::Matrix<Scalar, Eigen::Dynamic, kColumns>& matrix, py::handle plain) const {
    const auto planes = plain.cast<Planes>();
    require_intact(!planes.empty() && (kColumns != 1 || planes[0].cols() == 1), "an array's shape");
    matrix.setZero(planes[0].rows(), planes[0].cols());
    for (const MatrixXd& plane : planes) {
      require_intact(plane.rows() == matrix.rows() && plane.cols() == matrix.cols(),
                     "an array's shape");
      require_intact(plane.allFinite(), "a sum or a coefficient");
      matrix += plane.cast<Scalar>();
    }
  }
  static void assign(std::vector<Basis::Axis>& axes, py::handle plain) {
    for (const auto& [shift, exponent] : plain.cast<Axes>()) axes.push_back({shift, exponent});
  }
  template <class T>
  void assign(std::shared_ptr<const T>& pointer, py::handle plain) const {
    if (plain.is_none()) return;
    const auto value = std::make_shared<T>();
    assign(*value, plain);
    pointer = value;
  }

  template <class T>
  void operator()(const char* key, T& value) const {
    assign(value, py::object(state[key]));
  }
};

template <class Value>
Value restore(const py::dict& state, const TermsPtr& terms) {
  Value value;
  StateReader{state, terms}.assign(value, state);
  return value;
}

}  // namespace

py::object gram_state(const Gram& gram) { return StateWriter::plain(gram); }

Gram restored_gram(const py::dict& state, const TermsPtr& terms) {
  return restore<Gram>(state, terms);
}

void bind_state(py::module_& module) {
  module.def("state_of", [](const CertifiedGram& gram) { return StateWriter::plain(*gram); });
  module.def("state_of", [](const Solution& value) { return StateWriter::plain(value); });
  module.def("state_of", [](const Covariance& value) { return StateWriter::plain(value); });
  module.def("restore_gram", [](const py::dict& state, const TermsPtr& terms) {
    return CertifiedGram(std::make_shared<const Gram>(restore<Gram>(state, terms)), {});
  });
  module.def("restore_solution", &restore<Solution>);
  module.def("restore_covariance", &restore<Covariance>);
}

}  // namespace gramfit::bindings
