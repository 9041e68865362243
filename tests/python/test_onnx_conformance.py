"""ONNX's own node tests, read from the onnx package: each is answered rightly or refused."""

import json
import re
import warnings

import bitmill
import numpy as np
import onnx
import pytest
from bitmill import onnx_backend
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from support import run_onnxruntime

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = collect_testcases()


# For these, ONNX Runtime's answer is the one to match.
DISPUTED = re.compile(
    # The case counts a window's overhang in the divisor, which PyTorch does not do either.
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    # The spelled-out formula adds to 1 less than the type can hold.
    r"|logsoftmax_small_log_probability_float(32|64).*expanded(_ver18)?$"
    # The case rounds to float16 at each step, and so is further from the exact result than we are.
    r"|attention_4d_causal_fp16_expanded"
)


# ONNX has no cases of these on plain tensors; test_operators.py does.
WITHOUT_CASES = {
    "ConcatFromSequence",
    "GlobalLpPool",
    "MaxRoiPool",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceLength",
    "SplitToSequence",
}


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def answer(case, folder, optimize):
    """Whether bitmill ran the case. It raises if an answer is wrong, or a refusal unclear."""
    for inputs, expected in case.data_sets:
        inputs = list(map(to_array, inputs))
        try:
            outputs = onnx_backend.run_model(case.model, inputs, optimize=optimize)
        except bitmill.Error as error:
            assert "supported" in str(error)
            return False
        if DISPUTED.search(case.name):
            onnx.save(case.model, folder / "m.onnx")
            names = [declared.name for declared in case.model.graph.input]
            expected = run_onnxruntime(folder / "m.onnx", dict(zip(names, inputs, strict=True)))
        expected = list(map(to_array, expected))
        if case.name.startswith("test_dft_inverse"):  # It has float32's noise where zero is exact.
            signal = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
            expected = [np.stack([signal.real, signal.imag], -1).astype(np.float32)]
        if "bernoulli" in case.name:  # Its outputs are one draw of NumPy's. Others test the odds.
            outputs, expected = (
                [np.isin(y, (0, 1)).astype(y.dtype) for y in ys] for ys in (outputs, expected)
            )
        Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol, case.name)
    return True


@pytest.mark.parametrize("optimize", [True, False])
def test_no_case_is_answered_wrongly(optimize, tmp_path, cli):
    answered = [case for case in CASES if answer(case, tmp_path, optimize)]
    print(f"answered {len(answered)} of {len(CASES)}")
    exercised = {node.op_type for case in answered for node in case.model.graph.node}
    listed = json.loads(cli("ops", "--json").stdout)["onnx"]
    assert {name for name in listed if "." not in name} == exercised | WITHOUT_CASES
