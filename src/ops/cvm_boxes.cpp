#include "ops/cvm_boxes.h"

#include <algorithm>

#include "ops/boxes.h"

namespace bitmill {
namespace {

using Row = std::span<const std::int32_t>;

std::vector<Row> rows_of(const Tensor& x, Index sample, Index count) {
  const Index columns = x.shape()[2];
  std::vector<Row> rows(count);
  for (Index i = 0; i < count; ++i) {
    rows[i] = x.values<std::int32_t>().subspan((sample * x.shape()[1] + i) * columns, columns);
  }
  return rows;
}

void write(const std::vector<Row>& rows, const Tensor& y, Index sample) {
  const Index length = y.size() / y.shape()[0];
  std::int32_t* const start = y.data<std::int32_t>() + sample * length;
  std::int32_t* next = start;
  for (const Row row : rows) next = std::ranges::copy(row, next).out;
  std::fill(next, start + length, -1);
}

/// Intersection over union in percent, rounded down. CVM divides first where int64 would overflow.
__int128 overlap(Row a, Row b) {
  using Wide = __int128;
  const auto area = [](Row box) { return (Wide{box[4]} - box[2]) * (Wide{box[5]} - box[3]); };
  const auto shared = [&](int axis) {
    return std::max<Wide>(Wide{std::min(a[axis + 2], b[axis + 2])} - std::max(a[axis], b[axis]), 0);
  };
  const Wide both = shared(2) * shared(3);
  const Wide either = area(a) + area(b) - both;
  if (either <= 0) return 0;
  return both > std::numeric_limits<Index>::max() / 100 ? both / (either / 100)
                                                        : 100 * both / either;
}

}  // namespace

std::vector<TensorType> ValidRows::infer(Value x) const {
  require(x.dtype() == DType::i32 && x.rank() == 3 && x.shape()[2] >= 2,
          "{} has no rows with scores", x.type());
  return {{DType::i32, x.shape().first(1)}, x.type()};
}

void ValidRows::evaluate(const Tensor& x, const Tensor& counts, const Tensor& y) const {
  for (Index sample = 0; sample < x.shape()[0]; ++sample) {
    std::vector<Row> rows = rows_of(x, sample, x.shape()[1]);
    std::erase_if(rows, [&](Row row) { return row[1] <= least_score; });
    counts.data<std::int32_t>()[sample] = static_cast<std::int32_t>(rows.size());
    write(rows, y, sample);
  }
}

TensorType WholeSuppression::infer(Value x, Value counts) const {
  require(x.dtype() == DType::i32 && x.rank() == 3 && x.shape()[2] == 6 &&
              counts.type() == TensorType{DType::i32, x.shape().first(1)},
          "{} and {} are not rows of boxes and their counts", x.type(), counts.type());
  return x.type();
}

void WholeSuppression::evaluate(const Tensor& x, const Tensor& counts, const Tensor& y) const {
  for (Index sample = 0; sample < x.shape()[0]; ++sample) {
    std::vector<Row> rows =
        rows_of(x, sample, std::clamp<Index>(counts.data<std::int32_t>()[sample], 0, x.shape()[1]));
    std::ranges::stable_sort(rows, std::greater(), [](Row row) { return row[1]; });
    rows.resize(std::min(std::ssize(rows), limit_of(most_tried)));
    std::vector<Row> kept;
    for (const Row row : rows) {
      const auto suppresses = [&](Row rival) {
        return (across_classes || rival[0] == row[0]) && overlap(rival, row) >= percent;
      };
      if (std::ssize(kept) < limit_of(most_kept) && row[0] >= 0 &&
          std::ranges::none_of(kept, suppresses)) {
        kept.push_back(row);
      }
    }
    write(kept, y, sample);
  }
}

}  // namespace bitmill
