// ONNX's sequences. Where it is plain how one was made, its reader takes the tensors directly, so
// that they stay in one stage.
#include "formats/onnx/operators.h"
#include "ops/sequence.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value split_to_sequence(N node) {
  const Value lengths = node.optional_input(1);
  const SplitToSequence op{node.integer("axis", 0), node.flag("keepdims", true) || lengths};
  return make(op, {node.input(), lengths ? lengths : scalar(node.graph, Index{1})});
}

Value sequence_at(N node) {
  const Value sequence = node.input();
  const Values& sources = sequence.node().inputs;
  if (const auto* split = made_by<SplitToSequence>(sequence)) {
    return make(PartAt{*split}, {sources[0], sources[1], node.input(1)});
  }
  if (made_by<MakeSequence>(sequence) != nullptr && node.input(1).constant() &&
      node.input(1).size() == 1) {
    return sources[read_index(node.input(1).constant()->load(), 0, std::ssize(sources))];
  }
  return make(SequenceAt{}, {sequence, node.input(1)});
}

Value sequence_insert(N node) {
  if (node.optional_input(2)) {
    return make(EditSequence{}, {node.input(0), as_index(node.input(2)), node.input(1)});
  }
  return concat(0, {node.input(0), make(MakeSequence{}, {node.input(1)})});
}

Value sequence_erase(N node) {
  return make(
      EditSequence{},
      {node.input(), node.optional_input(1) ? node.input(1) : scalar(node.graph, Index{-1})});
}

Value concat_from_sequence(N node) {
  const JoinSequence op{node.integer("axis"), node.flag("new_axis")};
  return made_by<MakeSequence>(node.input()) != nullptr ? op.join(node.input().node().inputs)
                                                        : make(op, {node.input()});
}

Value sequence_empty(N node) {
  node.ignore("dtype");  // Each item knows its own.
  return node.graph.constant(Tensor({DType::u8, {0}}));
}

}  // namespace

Translations sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"OptionalGetElement", [](N n) { return n.input(); }},
      {"OptionalHasElement",
       [](N n) { return scalar(n.graph, static_cast<bool>(n.optional_input(0))); }},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", [](N n) { return make(MakeSequence{}, n.inputs()); }},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", [](N n) { return make(SequenceLength{}, {n.input()}); }},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace bitmill::onnx
