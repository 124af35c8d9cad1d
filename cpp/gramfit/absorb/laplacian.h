// An approximate Cholesky factor of a graph's Laplacian, with no fill-in.
//
// Eliminating a vertex joins all of its neighbours to each other. Here a random tree on them, equal
// to that clique in expectation, takes its place, as in Kyng and Sachdeva's method. So the graph
// never gains an edge, paths and rings are factored exactly, and conjugate gradients needs some
// dozens of steps whatever the graph is.
#pragma once

#include <span>

#include "gramfit/base/parallel.h"
#include "gramfit/table/absorbed.h"

namespace gramfit {

class LaplacianFactor {
 public:
  struct Edge {
    Level to;
    double weight;
  };

  /// Of a graph without edges.
  explicit LaplacianFactor(Index vertices) : edges_(vertices) {}

  /// Adds what eliminating a further vertex with these edges leaves. It reorders them.
  void add_star(std::span<Edge> star);

  /// To be called once, after the last star.
  void eliminate(const Workers& workers);

  /// x ← L⁺·x, approximately. One vertex of each component is held at 0.
  void solve(Vec* x) const;

 private:
  struct Pivot {
    Level vertex;
    Index end;          // of its shares
    double reciprocal;  // of its degree
  };

  void tidy(std::vector<Edge>& edges);
  double uniform();

  std::vector<std::vector<Edge>> edges_;  // at both ends; an eliminated vertex has none
  std::vector<Index> places_;             // of each vertex in the list being tidied, or below 0
  std::vector<double> tails_;             // of a star's weights, summed from its end
  std::vector<Pivot> pivots_;
  std::vector<Edge> shares_;  // of each pivot's degree
  std::uint64_t random_ = 0;
};

}  // namespace gramfit
