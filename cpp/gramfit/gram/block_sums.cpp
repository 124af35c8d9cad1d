#include "gramfit/gram/block_sums.h"

#include "gramfit/base/expansion.h"
#include "gramfit/gram/exact_sums.h"
#include "gramfit/gram/level_sums.h"
#include "gramfit/gram/repetition.h"

namespace gramfit {
namespace {

template <class Scalar>
using Entries = std::vector<Entry<Scalar>>;

template <class Scalar>
void add_product(Scalar& sum, const Scalar& a, const Scalar& b) {
  sum = multiply_add(a, b, sum);
}

/// Adds the products of each sparse term that `owner` has: with the dense columns, by calling
/// with_dense(entry), and with the sparse terms before it, above the diagonal.
template <class Scalar, class Sum, class WithDense>
void add_entries(const Entries<Scalar>& entries, Owner owner, Matrix<Sum>& products,
                 Vector<Sum>& squares, WithDense with_dense) {
  const Entry<Scalar>* const end = entries.data() + entries.size();
  for (const Entry<Scalar>* first = entries.data(); first != end;) {
    const Entry<Scalar>* last = first + 1;
    while (last != end && last->row == first->row) ++last;
    for (const Entry<Scalar>* a = first; a != last; ++a) {
      if (!owner.owns(a->term)) continue;
      with_dense(*a);
      add_product(squares[a->term], a->value, a->value);
      Sum* column = &products(0, a->term);
      for (const Entry<Scalar>* b = first; b != last; ++b) {
        if (b->term < a->term) add_product(column[b->term], a->value, b->value);
      }
    }
    first = last;
  }
}

/// Completes sums that hold only the cross tables. at(dense column, term) is a sum by level.
template <class Scalar, class At>
void assemble(Sums<Scalar>& sums, const std::vector<Index>& columns, const Sums<Scalar>& dense,
              const Vector<Scalar>& squares, bool crossed, At at) {
  constexpr Index kStrip = 16;
  const Index terms = sums.terms();
  for (Index first = 0; first < terms && crossed; first += kStrip) {
    for (Index i = first; i < terms; ++i) {
      for (Index j = first; j < std::min(first + kStrip, i); ++j) {
        sums.products(i, j) = sums.products(j, i);
      }
    }
  }
  sums.products.diagonal() = squares;
  for (Index c = 0; c < dense.columns(); ++c) {
    for (Index t = 0; t < terms; ++t) {
      sums.products(t, columns[c]) = at(c, t);
      if (columns[c] < terms) sums.products(columns[c], t) = at(c, t);
    }
  }
  for (Index c = 0; c < dense.columns(); ++c) {
    for (Index d = 0; d < dense.terms(); ++d)
      sums.products(columns[d], columns[c]) = dense.products(d, c);
  }
  sums.squares = dense.squares;
}

bool has_cross_tables(const BlockDesign& design, Index terms) {
  const auto& parts = design.split().sparse;
  return parts.size() > 1 || parts[0].field.sparse ||
         terms > design.dense().basis().terms->size() + parts[0].width;
}

/// The sparse terms' products with each other, with themselves, and with the dense columns.
template <class Sum>
struct SparseSums {
  Matrix<Sum> crossed;
  Vector<Sum> squares;
  Matrix<Sum> levels;
};

/// Each term's values must be exact in Scalar.
template <class Scalar, class Sum>
SparseSums<Sum> exact_sparse_sums(const BlockDesign& design, Index terms, Rows rows,
                                  const Workers& workers) {
  constexpr Index kSlabTiles = 32;
  const Design& dense = design.dense();
  const Index columns = dense.columns();
  SparseSums<Sum> sums{Matrix<Sum>(terms, terms + dense.basis().targets()), Vector<Sum>(terms),
                       Matrix<Sum>(columns, terms)};
  std::vector<std::pair<Matrix<Scalar>, Entries<Scalar>>> slab(kSlabTiles);
  for (Index first = 0; first < rows.count; first += kSlabTiles * kTileRows) {
    const Index tiles = std::min(kSlabTiles, ceil_divide(rows.count - first, kTileRows));
    for_each_task(workers, tiles, [&](Index t) {
      const Rows part = rows.slice(first + t * kTileRows, kTileRows);
      Matrix<Scalar>& values = slab[t].first;
      Tile<Dd> tile(part.count, columns);
      dense.read(part, tile);
      values.resize(columns, part.count);
      for (Index i = 0; i < part.count; ++i) values.col(i) = dense.row<Scalar>(tile, i);
      NonZeros nonzeros(design.split());
      design.list(part, nonzeros, [&](Index i, Index j) { return values(j, i); }, slab[t].second);
    });
    const Index owners = Owner::needed(workers, 1);
    for_each_task(workers, owners, [&](Index task) {
      for (const auto& tile : std::span(slab).first(tiles)) {
        add_entries(tile.second, {task, owners}, sums.crossed, sums.squares,
                    [&](const Entry<Scalar>& e) {
                      for (Index c = 0; c < columns; ++c) {
                        add_product(sums.levels(c, e.term), e.value, tile.first(c, e.row));
                      }
                    });
      }
    });
  }
  return sums;
}

/// By expansions where the terms are the stored numbers themselves, and else in Big.
SparseSums<Big> exact_sparse_sums(const BlockDesign& design, Index terms, Rows rows,
                                  const Workers& workers) {
  const Design& dense = design.dense();
  const Terms& dense_terms = *dense.basis().terms;
  if (!dense.weighted() && dense_terms.linear() &&
      terms == dense_terms.size() + design.split().width()) {
    const auto sums = exact_sparse_sums<Dd, Expansion>(design, terms, rows, workers);
    const auto lost = [](const auto& some) {
      return std::any_of(some.data(), some.data() + some.size(), std::mem_fn(&Expansion::lost));
    };
    if (!lost(sums.crossed) && !lost(sums.squares) && !lost(sums.levels)) {
      return {sums.crossed.cast<Big>(), sums.squares.cast<Big>(), sums.levels.cast<Big>()};
    }
  }
  return exact_sparse_sums<Big, Big>(design, terms, rows, workers);
}

}  // namespace

template <class Scalar>
Products sum_blocks(const BlockDesign& design, Index terms, Rows rows,
                    const std::function<Filler<Scalar>()>& make_filler, const Workers& workers) {
  const Basis& basis = design.dense().basis();
  Products total(terms, terms + basis.targets());
  LevelMatrix levels(basis.columns(), terms, true);
  Vector<Dd> squares = Vector<Dd>::Zero(terms);

  // A slab has few enough non-zeros to stay in the last cache.
  const Index step = slab_rows(basis.columns() + static_cast<Index>(3 * design.split().per_row));
  std::vector<Entries<Dd>> slab(ceil_divide(std::min(step, rows.count), kTileRows));
  const auto make_lister = [&]() -> Filler<Scalar> {
    return [&, fill = make_filler(), nonzeros = NonZeros(design.split())](
               Index start, Tile<Scalar>& tile) mutable {
      fill(start, tile);
      const auto at = [&](Index i, Index j) { return Dd(tile.at(i, j)); };
      design.list(rows.slice(start, kTileRows), nonzeros, at, slab[start % step / kTileRows]);
    };
  };
  const auto scatter = [&](Index, Index count, const LevelMatrix& dense) {
    const double per_row = design.split().per_row;
    const Workers useful = workers.for_cycles(static_cast<double>(count) * per_row *
                                              (per_row + static_cast<double>(basis.columns())));
    const Index owners = Owner::needed(useful, 1);
    for_each_task(useful, owners, [&](Index task) {
      const LevelAdder<Dd, Scalar> add(levels, dense);
      for (Index start = 0; start < count; start += kTileRows) {
        add_entries(
            slab[start / kTileRows], {task, owners}, total.sums.products, squares,
            [&](const Entry<Dd>& entry) { add(entry.term, entry.value, start + entry.row); });
      }
    });
  };
  Products dense = sum_by_slabs<Scalar>(rows.count, step, basis.terms->size(), basis.columns(),
                                        make_lister, scatter, workers);
  if constexpr (!kIsDd<Scalar>) add_repetition_noise(design.dense(), rows, dense.sums);
  total.count(dense);
  assemble(total.sums, design.columns(), dense.sums, squares, has_cross_tables(design, terms),
           [&](Index c, Index t) { return levels.at(c, t); });

  // Each addition errs by u² of the sum so far. Terms that are multiples of dense ones carry the
  // rounding of those, and are given their noise.
  const VectorXd norms = total.sums.norms();
  double relative = std::sqrt((4 + std::sqrt(static_cast<double>(rows.count))) * kUnitSquared);
  if (!kIsDd<Scalar> && terms > basis.terms->size() + design.split().width()) {
    relative = dense.sums.noise[0] / norms[0];
  }
  total.sums.noise = rows.count > 0 && norms[0] > 0 ? VectorXd(relative * norms) : norms;
  total.sums.noise(design.columns()) =
      dense.sums.noise.cwiseMax(total.sums.noise(design.columns()));
  return total;
}

template Products sum_blocks(const BlockDesign&, Index, Rows,
                             const std::function<Filler<double>()>&, const Workers&);
template Products sum_blocks(const BlockDesign&, Index, Rows, const std::function<Filler<Dd>()>&,
                             const Workers&);

Sums<Big> exact_block_sums(const BlockDesign& design, Index terms, Rows rows,
                           const Workers& workers) {
  SparseSums<Big> sparse = exact_sparse_sums(design, terms, rows, workers);
  Sums<Big> total{std::move(sparse.crossed)};
  assemble(total, design.columns(), exact_sums(design.dense(), rows, workers), sparse.squares,
           has_cross_tables(design, terms), [&](Index c, Index t) { return sparse.levels(c, t); });
  total.noise = kLeastNoise<Big> * total.norms();
  return total;
}

}  // namespace gramfit
