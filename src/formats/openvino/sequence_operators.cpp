// OpenVINO's operators over time: recurrent layers, decoders and spectra.
#include "formats/openvino/operators.h"
#include "ops/decoding.h"
#include "ops/fourier.h"
#include "ops/normalization.h"
#include "ops/patches.h"
#include "ops/recurrent.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Recurrence recurrence_of(L layer, Cell::Kind kind) {
  using enum Recurrence::Direction;
  using enum Cell::Activation::Function;
  layer.choice<bool>("weights_format", {{"fico", true}});
  Recurrence op{
      {kind},
      layer.choice<Recurrence::Direction>(
          "direction", {{"forward", forward}, {"reverse", reverse}, {"bidirectional", both}})};
  const std::vector<std::string_view> names = layer.texts("activations");
  const Index count = op.cell.activations_per_direction();
  for (Index i = 0; i < count * op.directions(); ++i) {
    const std::string_view usual = count > 1 && i % count == 0 ? "sigmoid" : "tanh";
    const std::string_view name = i % count < std::ssize(names) ? names[i % count] : usual;
    if (name != "sigmoid" && name != "tanh" && name != "relu") {
      unsupported("activation {} is not supported", name);
    }
    op.cell.activations.push_back(
        {name == "relu" ? leaky_relu : (name == "tanh" ? tanh : sigmoid)});
  }
  if (layer.real("clip", 0) != 0) op.cell.clip = layer.real("clip");
  op.cell.reset_after_product = layer.flag("linear_before_reset");
  op.cell.forgets_what_enters = layer.flag("input_forget");
  return op;
}

/// Takes the weights [D, gates, ...] from input `first` on, or those of a cell, which have no D.
Values recur(L layer, Cell::Kind kind, std::size_t first, Value x, Value lengths, Value h,
             Value c) {
  const Recurrence op = recurrence_of(layer, kind);
  const auto weights = [&](std::size_t i) {
    return lengths ? layer.input(first + i) : unsqueeze(layer.input(first + i), 0);
  };
  const auto quarters = [&](Value all) { return layer.graph.add(Split{1, 4}, {all, {}}); };
  const auto in_order = [&](Value all) {
    if (kind != Cell::Kind::lstm) return all;
    const Values gates = quarters(all);  // Forget, input, new, output.
    return concat(1, {gates[1], gates[3], gates[0], gates[2]});
  };
  Value biases = layer.optional_input(first + 2) ? weights(2) : Value();
  if (biases &&
      op.cell.reset_after_product) {  // The fourth is the recurrence's own for the new gate.
    const Values parts = quarters(biases);
    biases = concat(
        1, {parts[0], parts[1], parts[2], zeros_like(parts[0]), zeros_like(parts[0]), parts[3]});
  } else if (biases) {
    biases = concat(1, {in_order(biases), zeros_like(biases)});
  }
  return layer.graph.add(Recurrent{op},
                         {x, in_order(weights(0)), in_order(weights(1)), biases, lengths, h, c,
                          layer.optional_input(first + 3) ? weights(3) : Value()});
}

template <Cell::Kind Kind>
Values cell(L layer) {
  constexpr bool kHasC = Kind == Cell::Kind::lstm;
  const auto leading = [&](std::size_t i) { return unsqueeze(layer.input(i), 0); };
  const Values results =
      recur(layer, Kind, kHasC ? 3 : 2, leading(0), {}, leading(1), kHasC ? leading(2) : Value());
  return {squeeze(results[1], 0), squeeze(results[2], 0)};
}

template <Cell::Kind Kind>
Values sequence(L layer) {
  constexpr std::size_t kLengths = Kind == Cell::Kind::lstm ? 3 : 2;
  const auto swapped = [](Value x) { return move_axis(x, 0, 1); };
  const Values results =
      recur(layer, Kind, kLengths + 1, swapped(layer.input(0)), layer.input(kLengths),
            swapped(layer.input(1)), kLengths == 3 ? swapped(layer.input(2)) : Value());
  return {permuted(results[0], {2, 1, 0, 3}), swapped(results[1]), swapped(results[2])};
}

/// Input `index`, or else the last class.
Value blank_of(L layer, std::size_t index) {
  return layer.optional_input(index) ? as_index(layer.input(index))
                                     : extents(layer.input(), {2}) - 1;
}

Value best_path(Value scores) { return squeeze(make(ArgExtreme{2}, {scores}), 2); }

Value greedy_decoder(L layer) {
  const Value time = integers(layer.input(), {0});
  const Value unbroken =
      make(Accumulate{Reducer::product}, {as_index(convert(layer.input(1), DType::boolean)), time});
  const Value labels = make(CollapsePath{layer.flag("ctc_merge_repeated", true)},
                            {move_axis(best_path(layer.input()), 0, 1),
                             reduced(Reducer::sum, unbroken, time, false), blank_of(layer, 2)});
  return as_type_of(reshaped(labels, {0, 0, 1, 1}), layer.input());
}

Values greedy_decoder_with_lengths(L layer) {
  const Values results =
      layer.graph.add(CollapsePath{layer.flag("merge_repeated", true)},
                      {best_path(layer.input()), as_index(layer.input(1)), blank_of(layer, 2)});
  return {convert(results[0], layer.dtype("classes_index_type", DType::i32)),
          convert(results[1], layer.dtype("sequence_length_type", DType::i32))};
}

Value ctc_loss(L layer) {
  const CtcLoss op{layer.flag("ctc_merge_repeated", true),
                   layer.flag("preprocess_collapse_repeated"), layer.flag("unique")};
  const Value scores =
      convert(make(SoftmaxAlong{.axis = 2, .log = true}, {layer.input()}), DType::f64);
  return as_type_of(make(op, {scores, as_index(layer.input(1)), as_index(layer.input(2)),
                              as_index(layer.input(3)), blank_of(layer, 4)}),
                    layer.input());
}

Value gather_tree(L layer) {
  Values operands = layer.inputs();
  std::ranges::transform(operands, operands.begin(), as_index);
  return as_type_of(make(GatherTree{}, operands), layer.input());
}

template <bool Inverse, bool Real>
Value fourier(L layer) {
  const Value y =
      make(Fourier{Inverse, Real}, {Real && !Inverse ? unsqueeze(layer.input(), -1) : layer.input(),
                                    layer.input(1), layer.optional_input(2)});
  return Real && Inverse ? squeeze(y, -1) : y;
}

Value short_time_fourier(L layer) {
  const Value y = make(ShortTimeFourier{}, {unsqueeze(layer.input(), -1), layer.input(1),
                                            layer.input(2), layer.input(3)});
  return layer.flag("transpose_frames") ? move_axis(y, -2, -3) : y;
}

}  // namespace

Translations sequence_operators() {
  using enum Cell::Kind;
  return {
      {"CTCGreedyDecoder", greedy_decoder},
      {"CTCGreedyDecoderSeqLen", greedy_decoder_with_lengths},
      {"CTCLoss", ctc_loss},
      {"DFT", fourier<false, false>},
      {"GatherTree", gather_tree},
      {"GRUCell", cell<gru>},
      {"GRUSequence", sequence<gru>},
      {"IDFT", fourier<true, false>},
      {"IRDFT", fourier<true, true>},
      {"LSTMCell", cell<lstm>},
      {"LSTMSequence", sequence<lstm>},
      {"RDFT", fourier<false, true>},
      {"RNNCell", cell<simple>},
      {"RNNSequence", sequence<simple>},
      {"STFT", short_time_fourier},
  };
}

}  // namespace bitmill::openvino
