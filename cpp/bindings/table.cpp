#include <bit>

#include "bindings/levels.h"
#include "gramfit/tiles/scan.h"

namespace gramfit::bindings {
namespace {

py::handle item(py::handle tuple, Index i) { return PyTuple_GET_ITEM(tuple.ptr(), i); }

void append_chunk(Field& field, py::handle object) {
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype type = array.dtype();
  const char kind = type.kind();
  field.kind = kind == 'f'   ? Field::Kind::kFloat
               : kind == 'i' ? Field::Kind::kSigned
               : kind == 'u' ? Field::Kind::kUnsigned
                             : Field::Kind::kBool;
  field.item_size = type.itemsize();
  field.swapped = type.byteorder() == (std::endian::native == std::endian::little ? '>' : '<');
  field.width = array.ndim() == 2 ? array.shape(1) : 1;
  const Index first =
      field.chunks.empty() ? 0 : field.chunks.back().first_row + field.chunks.back().rows;
  field.chunks.push_back({static_cast<const std::byte*>(array.data()), first, array.shape(0),
                          array.strides(0), array.ndim() == 2 ? array.strides(1) : 0});
}

template <class T>
const T* data_of(py::handle array) {
  return static_cast<const T*>(py::reinterpret_borrow<py::array>(array).data());
}

/// From an array, a `Chunked` or a `Compressed`, which Python has checked.
Field to_field(py::handle object) {
  Field field;
  if (!PyTuple_Check(object.ptr())) {
    append_chunk(field, object);
  } else if (PyList_Check(item(object, 0).ptr())) {
    for (const py::handle chunk : item(object, 0)) append_chunk(field, chunk);
    if (const py::handle dummies = item(object, 1); !dummies.is_none()) {
      field.dummies = true;
      field.width = dummies.cast<Index>();
    }
    if (const py::handle tick = item(object, 2); !tick.is_none()) {
      field.kind = Field::Kind::kTime;
      field.tick = Dd(item(tick, 0).cast<double>()) / item(tick, 1).cast<double>();
    }
  } else {
    field.sparse = {data_of<std::int64_t>(item(object, 0)), data_of<std::int32_t>(item(object, 1)),
                    data_of<double>(item(object, 2))};
    field.width = item(object, 3).cast<Index>();
  }
  return field;
}

std::vector<Field> to_fields(py::handle tuple) {
  std::vector<Field> fields;
  for (Index i = 0; i < PyTuple_GET_SIZE(tuple.ptr()); ++i) {
    Field field = to_field(item(tuple, i));
    if (fields.empty() || !fields.back().absorb(field)) fields.push_back(std::move(field));
  }
  return fields;
}

}  // namespace

FactorCodes to_factors(py::handle pairs) {
  FactorCodes factors;
  for (const py::handle pair : pairs) {
    factors.codes.push_back(data_of<Level>(item(pair, 0)));
    factors.starts.push_back(factors.levels() + item(pair, 1).cast<Index>());
  }
  return factors;
}

Table to_table(const py::tuple& data) {
  constexpr Index kWithin = 9;
  Table table{.rows = item(data, 0).cast<Index>(),
              .features = to_fields(item(data, 1)),
              .targets = to_fields(item(data, 2))};
  if (!item(data, 3).is_none()) table.weights = to_field(item(data, 3));
  if (!item(data, 4).is_none()) table.keep = data_of<bool>(item(data, 4));
  if (std::ssize(data) > kWithin && !item(data, kWithin).is_none()) {
    const py::handle within = item(data, kWithin);
    const auto part = [&](Index i) {
      return item(within, i).is_none() ? nullptr : data_of<double>(item(within, i));
    };
    table.absorbed = std::make_shared<const Absorbed>(Absorbed{
        to_factors(item(within, 0)), part(1), part(2), item(within, 3).cast<std::vector<Index>>()});
  }
  return table;
}

void bind_table(py::module_& module) {
  py::class_<Terms, py::smart_holder>(module, "Terms", py::module_local())
      .def(py::init<std::vector<Index>, Index, bool>())
      .def("__len__", &Terms::size)
      .def("factors", [](const Terms& terms) {
        std::vector<std::pair<Index, Index>> factors;
        for (Index t = 1; t < terms.size(); ++t)
          factors.emplace_back(terms[t].parent, terms[t].feature);
        return factors;
      });

  module.def("check_values", [](const py::tuple& data, Index threads) {
    const Table table = to_table(data);
    run_released(threads, [&](const Workers& w) { check_values(table, table.all(), w); });
  });

  module.def("mark_missing", [](const py::tuple& data, py::array_t<bool>& keep, Index threads) {
    const Table table = to_table(data);
    bool* flags = keep.mutable_data();
    run_released(threads, [&](const Workers& w) { mark_missing(table, flags, w); });
  });

  module.def("to_dense", [](const py::tuple& data) {
    const Table table = to_table(data);
    MatrixXd values(table.rows, total_width(table.features));
    const VectorXd ones = VectorXd::Ones(values.cols());
    const VectorXd zeros = VectorXd::Zero(values.cols());
    const Destination all{values.data(), nullptr, table.rows, ones.data(), zeros.data()};
    for (Index first = 0; const Field& field : table.features) {
      field.read(table.all(), all.at(0, first));
      first += field.width;
    }
    return values;
  });
}

}  // namespace gramfit::bindings
