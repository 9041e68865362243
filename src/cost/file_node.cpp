#include "cost/file_node.h"

#include <algorithm>
#include <map>

#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/notation.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/suppression.h"

namespace bitmill {
namespace {

/// For each row of the table, the operators of ONNX, OpenVINO, TFLite and TensorFlow that it means.
/// Rows of weight 1 are listed only where the work would give another figure.
constexpr std::pair<std::string_view, std::string_view> kRows[] = {
    {"argmax", "ArgMax ArgMin ARG_MAX ARG_MIN"},
    {"clip", "Clip Clamp RELU6 RELU_N1_TO_1"},
    {"conv2d",
     "Conv ConvInteger QLinearConv Convolution GroupConvolution BinaryConvolution CONV_2D CONV_3D "
     "DEPTHWISE_CONV_2D LceBconv2d Conv2D"},
    {"dense", "Gemm MatMul MatMulInteger QLinearMatMul FULLY_CONNECTED BATCH_MATMUL"},
    {"elemwise_add",
     "Add Sum Sub Subtract Mul Multiply Div Divide Pow Power Max Min Relu ReLU Sigmoid Tanh ADD "
     "ADD_N SUB MUL DIV RELU LOGISTIC TANH CONCATENATION"},
    {"max",
     "ReduceMax ReduceMin ReduceMean ReduceProd GlobalMaxPool REDUCE_MAX REDUCE_MIN REDUCE_PROD "
     "MEAN Prod"},
    {"max_pool2d", "MaxPool AveragePool AvgPool MAX_POOL_2D AVERAGE_POOL_2D"},
    {"non_max_suppression", "NonMaxSuppression NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5"},
    {"strided_slice", "StridedSlice STRIDED_SLICE"},
    {"sum", "ReduceSum SUM"},
    {"take", "Gather GatherV2 GATHER"},
    {"tile", "Tile TILE"},
    {"transpose", "Transpose TRANSPOSE"},
    {"variable", "Const Constant"},
};

std::string_view row_of(std::string_view op) {
  static const auto kByName = [] {
    std::map<std::string_view, std::string_view> rows;
    for (auto [row, names] : kRows) {
      for (std::size_t end = 0; end != std::string_view::npos; names.remove_prefix(end + 1)) {
        rows[names.substr(0, end = names.find(' '))] = row;
      }
    }
    return rows;
  }();
  return kByName.contains(op) ? kByName.at(op) : "";
}

bool is_convolution(const Op& op) {
  return op.as<Convolution>() != nullptr || op.as<IntegerConvolution>() != nullptr;
}

bool is_layer(const Op& op) {
  return is_convolution(op) || op.as<MatMul>() != nullptr || op.as<IntegerMatMul>() != nullptr;
}

/// 3 for a multiply-add, and 1 for each element that is computed or that a reduction reads.
Index work_of(Value y) {
  const auto [op, inputs] = making_of(y);
  if (inputs.empty() || op.is_view()) return 0;
  if (is_layer(op) || op.as<Recurrence>() != nullptr) {
    return saturating_product(3 * op.macs(inputs, {1}), y.size());
  }
  if (op.as<Attention>() != nullptr) {
    const Shape& keys = inputs[1].shape();
    const Index scores = saturating_product(y.size() / y.shape().back(), keys.back());
    return saturating_product(scores, 3 * (keys[keys.size() - 2] + y.shape().back()) + 5);
  }
  if (const auto* pool = op.as<Pool>()) return saturating_product(pool->kernel.product(), y.size());
  if (op.picked_inputs(inputs.size()) > 0) return y.size();
  Index most = y.size();
  for (const Value x : inputs) most = std::max(most, x ? x.size() : 0);
  return most;
}

/// Empty if the node is not what its name suggests.
std::optional<Weight> weight_in_row(std::string_view row, const std::vector<Node*>& parts) {
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const Op& op = (*part)->op;
    const Values& inputs = (*part)->inputs;
    if (is_layer(op)) {
      const bool has_bias = std::any_of(part, parts.end(), [](const Node* later) {
        return later->op == Elementwise::of<fn::Add>();
      });
      return (is_convolution(op) ? Weight::convolution : Weight::dense)(op.macs(inputs, {1}),
                                                                        has_bias);
    }
    if (const auto* pool = op.as<Pool>(); pool != nullptr && row == "max_pool2d") {
      return Weight::pool(pool->kernel);
    }
    if (const auto* reduce = op.as<Reduce>(); reduce != nullptr && row == "sum") {
      return Weight::sum(inputs[0].shape(), inputs[0].shape().pick(reduce->axes).product());
    }
    if (op.as<NonMaxSuppression>() != nullptr) {
      return Weight::suppression(with_rank(inputs[0].shape(), 3));
    }
  }
  const bool needs_parts = row == "conv2d" || row == "dense" || row == "max_pool2d" || row == "sum";
  return needs_parts ? std::nullopt : std::optional(Weight::of(row));
}

}  // namespace

Cost::Node FileNode::price() const {
  Index size = 0;
  for (const Value output : outputs) size = saturating_sum(size, output.size());
  const Origin named = origin ? *origin : Origin();
  const std::string_view row = row_of(named.op);
  if (const auto weight = row.empty() ? std::nullopt : weight_in_row(row, parts)) {
    return charge(named.name, named.op, *weight, size);
  }
  Index work = 0;
  for (Node* part : parts) {
    if (!part->types.empty()) work = saturating_sum(work, work_of(part->result()));
  }
  const Index weight = std::max<Index>(work / std::max<Index>(size, 1), 1);
  return charge(named.name, named.op, {weight, weight}, size);
}

}  // namespace bitmill
