#include "gramfit/gram/kernel.h"

#include <array>

namespace gramfit {
namespace {

constexpr Index kGroup = Kernel<double>::kGroup;

/// A running sum of products in float64.
struct PlainSum {
  static constexpr Index kPartners = kRegisters == 32 ? 6 : 3;
  static constexpr bool kAnchored = false;
  static constexpr bool kReadsLow = false;
  Vec sum;

  void add(Twofold<Vec> a, Twofold<Vec> b) { sum = multiply_add(a.high, b.high, sum); }
};

/// A running sum of products to about 30 digits, at twice the cost. It starts from an anchor of
/// 4‖a‖‖b‖, so by Cauchy and Schwarz it never halves or doubles, and the difference of two of its
/// values is exact. A second fused product then recovers what the first one rounded away.
template <bool kLow>
struct AnchoredSum {
  static constexpr Index kPartners = kRegisters == 32 ? 2 : 1;
  static constexpr bool kAnchored = true;
  static constexpr bool kReadsLow = kLow;
  Vec sum;
  Vec error;

  void add(Twofold<Vec> a, Twofold<Vec> b) {
    const Vec next = multiply_add(a.high, b.high, sum);
    Vec lost = multiply_add(a.high, b.high, sum - next);
    if constexpr (!kHasFma) lost = lost + Twofold<Vec>::product(a.high, b.high).low;
    if constexpr (kLow) lost = multiply_add(a.high, b.low, multiply_add(a.low, b.high, lost));
    error += lost;
    sum = next;
  }
};

/// Deals out the lookahead evenly over the blocks of a tile.
class Prefetcher {
 public:
  Prefetcher(const std::vector<Span>& spans, Index blocks, Index steps)
      : next_(spans.begin()), end_(spans.end()) {
    if (spans.empty()) return;
    Index total = 0;
    for (const Span& span : spans) total += span.bytes;
    const Index spare = std::max<Index>(blocks - std::ssize(spans), 1);
    most_ = std::min(ceil_divide(total, spare), steps * kCacheLine);
  }

  Span take() {
    if (rest_.bytes == 0 && next_ != end_) rest_ = *next_++;
    const Span piece{rest_.address, std::min(rest_.bytes, most_)};
    rest_ = {rest_.address + piece.bytes, rest_.bytes - piece.bytes};
    return piece;
  }

 private:
  std::vector<Span>::const_iterator next_;
  std::vector<Span>::const_iterator end_;
  Span rest_;
  Index most_ = 0;
};

template <class Sum>
struct Blocks {
  const double* high;
  const double* low;
  const double* norms;
  Index stride;
  Index rows;
  Sums<Dd>& total;
  Prefetcher prefetcher;

  [[nodiscard]] Twofold<Vec> at(Index i, Index j) const {
    Twofold<Vec> value = load(high + i + j * stride);
    if constexpr (Sum::kReadsLow) value.low = load(low + i + j * stride);
    pin(value.high);
    return value;
  }

  [[nodiscard]] Vec anchor(Index a, Index b) const {
    return Sum::kAnchored ? broadcast(4 * norms[a] * norms[b]) : Vec{};
  }

  /// Sums the lanes of four running sums, from which the anchors have been taken.
  static Twofold<Quad> fold(const std::array<Sum, kGroup>& s) {
    Twofold<Quad> folded = sum_lanes(s[0].sum, s[1].sum, s[2].sum, s[3].sum);
    if constexpr (Sum::kAnchored) {
      folded.low = sum_lanes(s[0].error, s[1].error, s[2].error, s[3].error);
    }
    return folded;
  }

  template <Index kCount>
  static void add_to(Dd* out, Twofold<Quad> part) {
    Twofold<Quad> sums{make_vec<Quad>([&](Index k) { return k < kCount ? out[k].high : 0; }),
                       make_vec<Quad>([&](Index k) { return k < kCount ? out[k].low : 0; })};
    sums = Sum::kAnchored ? sums + part : sums + part.high;
    for (Index k = 0; k < kCount; ++k) out[k] = {sums.high[k], sums.low[k]};
  }

  /// The same for a group that holds targets, of whose products with each other only the squares
  /// are kept.
  void add_beside_targets(Index a, Index j, Twofold<Quad> part) {
    const Index terms = total.terms();
    const auto entry = [&](Index i) { return Dd(part.high[i - a], part.low[i - a]); };
    for (Index i = a; i < terms; ++i) total.products(i, j) += entry(i);
    if (j < a + kGroup) total.squares[j - terms] += entry(j);
  }

  /// Columns a..a + 4 against b..b + kWidth; or, if kTriangle, a..a + kWidth against themselves.
  template <Index kWidth, bool kTriangle>
  [[gnu::noinline]] void block(Index a, Index b) {
    std::array<std::array<Sum, kGroup>, kWidth> sums{};
    const auto each_pair = [](auto action) {
#pragma GCC unroll 4
      for (Index k = 0; k < kGroup; ++k) {
#pragma GCC unroll 6
        for (Index w = kTriangle ? k : 0; w < kWidth; ++w) action(k, w);
      }
    };
    each_pair([&](Index k, Index w) { sums[w][k].sum = anchor(a + k, b + w); });

    const Span piece = prefetcher.take();
    const auto step = static_cast<std::uint32_t>(piece.bytes * kLanes + rows - 1) /
                      static_cast<std::uint32_t>(rows);
    auto ahead = piece.bytes > 0 ? piece.address : reinterpret_cast<std::uintptr_t>(high);
    for (Index i = 0; i < rows; i += kLanes, ahead += step) {
      prefetch(ahead);
      std::array<Twofold<Vec>, kWidth> partners;  // NOLINT(*-member-init)
      for (Index w = 0; w < kWidth; ++w) partners[w] = at(i, b + w);
      Twofold<Vec> member{};
      each_pair([&](Index k, Index w) {
        if (kTriangle || w == 0) member = kTriangle ? partners[k] : at(i, a + k);
        sums[w][k].add(member, partners[w]);
      });
    }

    each_pair([&](Index k, Index w) { sums[w][k].sum -= anchor(a + k, b + w); });
    [&]<Index... kW>(std::integer_sequence<Index, kW...>) {
      const auto finish = [&]<Index kColumn>() {
        const Twofold<Quad> part = fold(sums[kColumn]);
        constexpr Index kCount = kTriangle ? kColumn + 1 : kGroup;
        if (a + kCount <= total.terms()) {
          add_to<kCount>(&total.products(a, b + kColumn), part);
        } else {
          add_beside_targets(a, b + kColumn, part);
        }
        if constexpr (kTriangle) total.noise[b + kColumn] += square(part.high[kColumn]);
      };
      (finish.template operator()<kW>(), ...);
    }(std::make_integer_sequence<Index, kWidth>());
  }

  /// The widest block that fits in `width` columns.
  template <Index kWidth, bool kTriangle>
  void block_up_to(Index a, Index b, Index width) {
    if constexpr (kWidth > 1) {
      if (width < kWidth) return block_up_to<kWidth - 1, kTriangle>(a, b, width);
    }
    block<kWidth, kTriangle>(a, b);
  }

  void run(Panel left, Panel right) {
    for (Index a = left.first; a < left.end; a += kGroup) {
      if (a >= right.first) block_up_to<kGroup, true>(a, a, right.end - a);
      if (a >= total.terms()) continue;
      for (Index b = std::max(a + kGroup, right.first); b < right.end; b += Sum::kPartners) {
        block_up_to<Sum::kPartners, false>(a, b, right.end - b);
      }
    }
  }
};

}  // namespace

template <class Scalar>
void Kernel<Scalar>::prepare() {
  if constexpr (kIsDd<Scalar>) {
    norms_ = tile.high.topRows(tile.padded).colwise().norm();
    has_low_ = tile.low.topRows(tile.padded).cwiseAbs().colwise().sum().sum() != 0;
  }
}

template <class Scalar>
void Kernel<Scalar>::add_products(Panel left, Panel right, Products& total) const {
  const auto run = [&]<class Sum>() {
    const Index width = right.end - right.first;
    const Index height = std::min(width, 2 * total.sums.terms());
    const Index blocks = ceil_divide(width * height, 2 * kGroup * Sum::kPartners);
    Blocks<Sum>{tile.high.data(),
                tile.low.data(),
                norms_.data(),
                tile.high.rows(),
                tile.padded,
                total.sums,
                Prefetcher(tile.lookahead, blocks, tile.padded / kLanes)}
        .run(left, right);
  };
  if constexpr (!kIsDd<Scalar>) {
    run.template operator()<PlainSum>();
  } else if (has_low_) {
    run.template operator()<AnchoredSum<true>>();
  } else {
    run.template operator()<AnchoredSum<false>>();
  }
}

template class Kernel<double>;
template class Kernel<Dd>;

}  // namespace gramfit
