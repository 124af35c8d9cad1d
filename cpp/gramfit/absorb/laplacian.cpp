#include "gramfit/absorb/laplacian.h"

#include <algorithm>
#include <queue>

namespace gramfit {
namespace {

/// A list of edges this short is worth tidying on the chance that its vertex has become a leaf.
constexpr std::size_t kShortList = 16;

constexpr Index kEliminated = -2;

}  // namespace

double LaplacianFactor::uniform() {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;  // Knuth's generator
  return static_cast<double>(random_ >> 11U) * 0x1p-53;
}

/// The clique has weight w_i·w_j/total on each edge. Taking the neighbours from the lightest up,
/// each keeps one of its edges to the later ones, drawn by weight, and gives it the weight of all.
void LaplacianFactor::add_star(std::span<Edge> star) {
  if (star.size() < 2) return;
  std::ranges::sort(star, {}, [](const Edge& edge) { return std::pair(edge.weight, edge.to); });
  tails_.assign(star.size() + 1, 0);
  for (Index i = std::ssize(star) - 1; i >= 0; --i) tails_[i] = tails_[i + 1] + star[i].weight;
  for (Index i = 0; i + 1 < std::ssize(star); ++i) {
    const auto drawn = std::lower_bound(tails_.begin() + i + 2, tails_.end(),
                                        uniform() * tails_[i + 1], std::greater());
    const Level other = star[drawn - tails_.begin() - 1].to;
    const double weight = star[i].weight * (tails_[i + 1] / tails_[0]);
    edges_[star[i].to].push_back({other, weight});
    edges_[other].push_back({star[i].to, weight});
  }
}

/// Leaves a vertex one edge to each neighbour that remains.
void LaplacianFactor::tidy(std::vector<Edge>& edges) {
  Index kept = 0;
  for (const Edge edge : edges) {
    if (Index& place = places_[edge.to]; place >= 0) {
      edges[place].weight += edge.weight;
    } else if (place != kEliminated && edge.weight > 0) {
      edges[place = kept++] = edge;
    }
  }
  edges.resize(kept);
  for (const Edge& edge : edges) places_[edge.to] = -1;
}

void LaplacianFactor::eliminate(const Workers& workers) {
  places_.assign(edges_.size(), -1);
  using Entry = std::pair<std::size_t, Level>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;  // the fewest edges first
  for (Level vertex = 0; vertex < std::ssize(edges_); ++vertex) {
    tidy(edges_[vertex]);
    queue.emplace(edges_[vertex].size(), vertex);
  }
  while (!queue.empty()) {
    const auto [expected, vertex] = queue.top();
    queue.pop();
    if (places_[vertex] == kEliminated) continue;
    tidy(edges_[vertex]);
    if (edges_[vertex].size() > expected + expected / 4) {
      queue.emplace(edges_[vertex].size(), vertex);
      continue;
    }
    if (pivots_.size() % 4096 == 0) workers.poll();
    std::vector<Edge> star = std::move(edges_[vertex]);
    places_[vertex] = kEliminated;
    double degree = 0;
    for (const Edge& edge : star) degree += edge.weight;
    for (const Edge& edge : star) shares_.push_back({edge.to, edge.weight / degree});
    pivots_.push_back({vertex, std::ssize(shares_), star.empty() ? 0 : 1 / degree});
    add_star(star);
    // The neighbours of a leaf or a path may be next, and then the elimination stays exact.
    if (star.size() > 2) continue;
    for (const Edge& edge : star) {
      if (edges_[edge.to].size() <= kShortList) queue.emplace(2, edge.to);
    }
  }
  edges_ = {};
  places_ = {};
}

void LaplacianFactor::solve(Vec* x) const {
  Index k = 0;
  for (const Pivot& pivot : pivots_) {
    const Vec value = x[pivot.vertex];
    for (; k < pivot.end; ++k) x[shares_[k].to] += shares_[k].weight * value;
  }
  for (Index p = std::ssize(pivots_) - 1; p >= 0; --p) {
    Vec value = x[pivots_[p].vertex] * pivots_[p].reciprocal;
    for (const Index first = p > 0 ? pivots_[p - 1].end : 0; k > first; --k) {
      value += shares_[k - 1].weight * x[shares_[k - 1].to];
    }
    x[pivots_[p].vertex] = value;
  }
}

}  // namespace gramfit
