#include "ops/einsum.h"

#include <cctype>

#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/reduction.h"

namespace bitmill {
namespace {

/// One character for each axis. Those under "..." get the codes 1, 2, ..., counted from the right.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels keep_if(Labels labels, auto&& wanted) {
  std::erase_if(labels, [&](char label) { return !wanted(label); });
  return labels;
}

Labels spell_out(std::string term, Index dots) {
  const std::size_t at = term.find("...");
  if (at != std::string::npos) term.erase(at, 3);
  require(std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "bad term '{}'", term);
  for (char code = 1; at != std::string::npos && code <= dots; ++code) term.insert(at, 1, code);
  return term;
}

struct Term {
  Value value;
  Labels labels;

  Dims axes_of(const Labels& some) const {
    Dims axes;
    for (const char label : some) axes.push_back(static_cast<Index>(labels.find(label)));
    return axes;
  }
  Shape shape_of(const Labels& some) const { return value.shape().pick(axes_of(some)); }

  /// With the axes in this order, summed over any that it leaves out.
  Term arranged(const Labels& order) const {
    const Dims summed = other_axes(axes_of(order), value.rank());
    const Value sums = transpose(reduce(Reducer::sum, value, summed), axes_of(order) + summed);
    return {reshape(sums, shape_of(order)), order};
  }

  /// With each repeated label down to one axis, the diagonal.
  Term without_repeats() const {
    for (const char label : labels) {
      const Dims pair{static_cast<Index>(labels.find(label)),
                      static_cast<Index>(labels.rfind(label))};
      if (pair[0] == pair[1]) continue;
      const Index n = value.shape()[pair[0]];
      require(value.shape()[pair[1]] == n, "the axes of {} labelled '{}' differ", value.shape(),
              label);
      const Dims others = other_axes(pair, value.rank());
      const Value flat =
          reshape(transpose(value, others + pair), value.shape().pick(others) + Shape{n * n});
      Term diagonal{slice(flat, others.size(), 0, n, n + 1), {}};
      for (const Index axis : others) diagonal.labels += labels[axis];
      diagonal.labels += label;
      return diagonal.without_repeats();
    }
    return *this;
  }
};

/// The product of two terms, summed over the labels that are not in `needed`.
Term contract(const Term& a, const Term& b, const Labels& needed) {
  const Labels batch =
      keep_if(a.labels, [&](char l) { return has(b.labels, l) && has(needed, l); });
  const Labels inner =
      keep_if(a.labels, [&](char l) { return has(b.labels, l) && !has(needed, l); });
  const Labels rows =
      keep_if(a.labels, [&](char l) { return !has(b.labels, l) && has(needed, l); });
  const Labels columns =
      keep_if(b.labels, [&](char l) { return !has(a.labels, l) && has(needed, l); });
  const Shape depth = broadcast_shapes(a.shape_of(inner), b.shape_of(inner));
  const auto matrices = [&](const Term& term, const Labels& order, const Shape& down,
                            const Shape& across) {
    const Value whole =
        broadcast(term.arranged(batch + order).value, term.shape_of(batch) + down + across);
    return reshape(whole, term.shape_of(batch) + Shape{down.product(), across.product()});
  };
  const Value product = make(MatMul{}, {matrices(a, rows + inner, a.shape_of(rows), depth),
                                        matrices(b, inner + columns, depth, b.shape_of(columns))});
  return {reshape(product, batch_of(product.shape()) + a.shape_of(rows) + b.shape_of(columns)),
          batch + rows + columns};
}

}  // namespace

Value Einsum::expand(std::span<const Value> operands) const {
  const std::string text = keep_if(equation, [](char c) { return c != ' '; });
  const std::size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  require(std::ranges::count(left, ',') + 1 == std::ssize(operands),
          "equation '{}' does not fit {} operands", equation, operands.size());

  std::vector<Term> terms;
  Index most_dots = 0;
  for (std::size_t start = 0; const Value operand : operands) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const Index dots = operand.rank() - std::ssize(spell_out(term, 0));
    const Labels labels = spell_out(term, dots);
    require(std::ssize(labels) == operand.rank(), "term '{}' does not fit {}", term,
            operand.shape());
    most_dots = std::max(most_dots, dots);
    terms.push_back(Term{operand, labels}.without_repeats());
  }

  Labels lone = keep_if(
      left, [&](char c) { return c != ',' && c != '.' && std::ranges::count(left, c) == 1; });
  std::ranges::sort(lone);
  const Labels result =
      spell_out(arrow == std::string::npos ? "..." + lone : text.substr(arrow + 2), most_dots);
  for (const char label : result) {
    require(std::ranges::count(result, label) == 1 && (label <= most_dots || has(left, label)),
            "equation '{}' has a bad result", equation);
  }

  Term product = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (const Term& later : std::span(terms).subspan(i + 1)) needed += later.labels;
    product = contract(product, terms[i], needed);
  }
  return product.arranged(result).value;
}

}  // namespace bitmill
