"""Branches, loops, functions and recurrent layers."""

import bitmill
import numpy as np
import onnx
import pytest
from support import Net, assert_close, check, run_onnxruntime


def save_text(folder, text):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "m.onnx")
    return folder / "m.onnx"


def check_with_one_model(path, feeds):
    """Also shows that a plan made for one feed is not wrongly used for the next."""
    model = bitmill.load(path, max_plans=2)
    for feed in feeds:
        check(path, feed)
        assert_close(model.run(feed), run_onnxruntime(path, feed))


def test_nested_branches_read_outer_values_and_differ_in_shape(tmp_path):
    path = save_text(
        tmp_path,
        """g (float[N] x, bool a) => (float[M] y) <float zero = {0}> {
          doubled = Add(x, x)
          y = If(a) <
            then_branch = yes () => (float[M] joined) { joined = Concat<axis = 0>(x, doubled) },
            else_branch = no () => (float[M] inner) {
              total = ReduceSum<keepdims = 0>(x)
              b = Less(zero, total)
              inner = If(b) <
                then_branch = up () => (float[M] r) { r = Exp(doubled) },
                else_branch = down () => (float[M] s) { s = Neg(x) }>
            }>
        }""",
    )
    vectors = np.float32([1, 2]), np.float32([-1, -2]), np.float32([3, 0, 1])
    check_with_one_model(path, [{"x": x, "a": np.array(a)} for x in vectors for a in (True, False)])


def test_a_loop_runs_until_its_condition_fails_while_a_value_grows(tmp_path):
    path = save_text(
        tmp_path,
        """g (float[1] x, float bound) => (float[N] y, float[M] sums)
          <int64 limit = {50}, bool go = {1}> {
          grown, sums = Loop(limit, go, x) <
            body = step (int64 i, bool c, float[N] v) => (bool more, float[K] w, float sum) {
              k = Cast<to = 1>(i)
              next = Add(x, k)
              w = Concat<axis = 0>(v, next)
              sum = ReduceSum<keepdims = 0>(w)
              more = Less(sum, bound)
            }>
          y = Sqrt(grown)
        }""",
    )
    bounds = np.float32([0, 30, 1e9, 30])
    check_with_one_model(path, [{"x": np.float32([2]), "bound": np.array(b)} for b in bounds])


def test_a_scan_in_both_directions(tmp_path):
    path = save_text(
        tmp_path,
        """g (float[3] start, float[3, T] x, float[3] gain) => (float[3] last, float[3, T] all) {
          last, all = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[3] s, float[3] column) => (float[3] t, float[3] u) {
              scaled = Mul(s, gain)
              t = Add(scaled, column)
              u = Tanh(t)
            }>
        }""",
    )
    noise = Net().noise
    feeds = [{"start": noise(3), "x": noise(3, length), "gain": noise(3)} for length in (1, 7)]
    check_with_one_model(path, feeds)


def test_functions_take_attributes_and_call_each_other(tmp_path):
    path = save_text(
        tmp_path,
        """g (float[4] x) => (float[4] y) {
          a = local.Twice<slope = 0.5>(x)
          y = local.Leak(a)
        }
        <domain: "local", opset_import: ["": 21]>
        Leak <alpha: float = 0.25> (x, top) => (y) {
          leaked = LeakyRelu<alpha: float = @alpha>(x)
          y = Clip(leaked, , top)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope> (x) => (y) {
          half = local.Leak<alpha: float = @slope>(x)
          y = Add(half, half)
        }""",
    )
    check(path, {"x": np.float32([-8, -4, 0, 3])}, [np.float32([-2, -1, 0, 6])])


def test_a_function_that_calls_itself_is_refused(tmp_path):
    text = """g (float[1] x) => (float[1] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }"""
    with pytest.raises(bitmill.Error, match="nesting deeper than 64"):
        bitmill.load(save_text(tmp_path, text))


@pytest.mark.parametrize("seed", range(36))
def test_recurrent_layers(seed, tmp_path):
    net = Net(seed)
    op, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][seed % 3]
    steps, batch, width, hidden = net.between(1, 9), net.between(1, 3), 5, net.pick(3, 20)
    direction = net.pick("forward", "reverse", "bidirectional")
    sides = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "hidden_size": hidden, **net.pick({}, {"clip": 0.8})}
    operands = [
        net.input(steps, batch, width),
        net.noise(sides, gates * hidden, width) / 3,
        net.noise(sides, gates * hidden, hidden) / 5,
        net.pick(None, net.noise(sides, 2 * gates * hidden)),
        net.pick(None, net.input(value=np.int32(net.between(1, steps, batch)))),
        net.pick(None, net.input(sides, batch, hidden)),
    ]
    if op == "GRU":
        attributes["linear_before_reset"] = net.pick(0, 1)
    if op == "LSTM":
        operands += [net.noise(sides, batch, hidden), net.pick(None, net.noise(sides, 3 * hidden))]
    outputs = getattr(net, op)(*operands, outputs=3 if op == "LSTM" else 2, **attributes)
    check(net.save(tmp_path, *outputs), net.feed)
