"""CVM's models: each operator with its cost, what is refused, the corpus, and the C API."""

import csv
import json
import os
from unittest import mock

import bitmill
import numpy as np
import pytest
from cvm_cases import CASES, X
from cvm_support import CApi, Cvm
from support import ISAS, Net, check_exactly, load_with_isa, saved_and_loaded


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "wanted", "weight"), CASES, ids=[c[0] for c in CASES]
)
def test_operator_and_its_cost(op, inputs, attributes, wanted, weight, tmp_path):
    results = [np.asarray(y) for y in (wanted if isinstance(wanted, tuple) else [wanted])]
    cvm = Cvm()
    variables = [cvm.variable(x) for x in inputs or [X]]
    path = cvm.save(
        tmp_path, cvm.add(op, variables[: len(inputs)], *(y.shape for y in results), **attributes)
    )
    for got, y in zip(check_exactly(path, cvm.feed), results, strict=True):
        np.testing.assert_array_equal(got, y.astype(got.dtype), strict=True)
        np.testing.assert_array_equal(got, y)

    cost = bitmill.load(path).cost()
    size = results[1].size if op == "get_valid_counts" else sum(y.size for y in results)
    assert cost.nodes[-1].iops == weight * size
    assert cost.iops == sum(x.size for x in inputs or [X]) + weight * size
    assert saved_and_loaded(bitmill.load(path)).cost() == cost


def test_every_operator_has_a_case(cli):
    listed = json.loads(cli("ops", "--json").stdout)["cvm"]
    assert set(listed) == {case[0] for case in CASES}
    assert len(listed) == 113 + 1  # The table lacks cvm_precision.


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_equal_unbounded_arithmetic(seed, tmp_path):
    """Each is refused, or else right at the extremes, though its values are stored in few bits."""
    net, cvm = Net(seed), Cvm()
    reach = 2 ** net.between(2, 12) - 1
    x = net.random.choice([-reach, reach, 0, 1, reach // 3], (2, 17, 19))
    known = [(cvm.variable(x), x.astype(object))]
    for _ in range(net.between(2, 9)):
        (a, p), (b, q), k = known[-1], net.pick(*known), net.between(1, 9)
        op, inputs, attributes, y = net.pick(
            ("elemwise_mul", [a, b], {}, p * q),
            ("elemwise_sub", [a, b], {}, p - q),
            ("broadcast_min", [a, b], {}, np.minimum(p, q)),
            ("__lshift_scalar__", [a], {"scalar": k}, p << k),
            ("__rshift_scalar__", [a], {"scalar": k}, p >> k),
            ("flip", [a], {"axis": 1}, p[:, ::-1]),
            ("relu", [a], {}, np.maximum(p, 0)),
        )
        known.append((*cvm.add(op, inputs, x.shape, **attributes), y))
    path = cvm.save(tmp_path, [known[-1][0]])
    try:
        bitmill.load(path)
    except bitmill.Error as error:
        assert "could overflow" in str(error)
    else:
        np.testing.assert_array_equal(check_exactly(path, cvm.feed)[0], known[-1][1])


@pytest.mark.parametrize(("precision", "stored_bytes"), [(7, 1), (15, 2), (16, 4)])
def test_stored_values_take_the_bits_that_their_range_needs(precision, stored_bytes, tmp_path, cli):
    cvm = Cvm()
    x = np.resize([-(2 ** (precision - 1)) + 1, 2 ** (precision - 1) - 1, 5], (30, 40))
    doubled = cvm.add("__mul_scalar__", [cvm.variable(x)], x.shape, scalar=2)
    top = cvm.add("max", doubled, (30, 1), axis=1, keepdims=True)
    path = cvm.save(tmp_path, cvm.add("broadcast_sub", doubled + top, x.shape))
    np.testing.assert_array_equal(check_exactly(path, cvm.feed)[0], 2 * x - 2 * x.max())
    first = json.loads(cli("inspect", path, "--json").stdout)["steps"][0]
    assert first["stored_bytes"] <= stored_bytes * x.size + 4 * 30


def set_item(key, index, value):
    return lambda graph: graph["attrs"][key][1].__setitem__(index, value)


@pytest.mark.parametrize(
    ("edit", "message", "status"),
    [
        (set_item("precision", 0, 30), r"node 'n2' \(broadcast_mul\): it could overflow", 1),
        (set_item("precision", 1, 3), "parameter 'p1' reaches 100, beyond its precision of 3", 1),
        (set_item("precision", 1, 33), "node 'p1'.*precision must be from 1 to 32", 1),
        (set_item("shape", 2, [6, 20]), r"node 'n2'.*the graph says \[6, 20\]", 1),
        (set_item("shape", 0, [2**24] * 4), "node 'data'.*at most 2\\^30 elements", 1),
        (set_item("storage_id", 2, 0), "node 'n2'.*may not share its storage_id", 1),
        (set_item("op_attrs", 2, '{"axis": "1"}'), "node 'n2'.*it has no attribute axis", 2),
        (lambda graph: graph["nodes"][1].update(name="w"), "the graph has no variable 'p1'", 2),
        (lambda graph: graph["nodes"][2].update(inputs=[[2, 0]] * 2), "not computed before", 1),
        (lambda graph: graph["nodes"][2]["inputs"].append([0, 0]), "takes 2 inputs, not 3", 1),
        (lambda graph: graph["nodes"][2]["attrs"].update(func_name="erf"), "not supported", 2),
        (lambda graph: graph.update(version="cvm_2"), "version 'cvm_2'", 2),
        (lambda graph: graph.update(extra=1), "the key 'extra' is not known", 2),
        (lambda graph: graph.update(heads=3), "it is no CVM graph", 2),
    ],
)
def test_bad_models_are_refused(edit, message, status, tmp_path, build):
    cvm = Cvm()
    y = cvm.add("broadcast_mul", [cvm.variable(X), cvm.variable(np.array([100]))], X.shape)
    path = cvm.save(tmp_path, y, edit)
    with pytest.raises(bitmill.Error, match=message):
        bitmill.load(path)
    assert CApi(build).load(path)[0] == status


@pytest.mark.parametrize(
    ("op", "attributes", "shape"),
    [
        ("__pow_scalar__", {"scalar": 5}, X.shape),
        ("prod", {}, [1]),
        ("__lshift_scalar__", {"scalar": 99}, X.shape),
    ],
)
def test_range_analysis_refuses_what_the_format_has_no_rule_for(op, attributes, shape, tmp_path):
    cvm = Cvm()
    with pytest.raises(bitmill.Error, match=rf"node 'n1' \({op}\): .*could overflow"):
        bitmill.load(cvm.save(tmp_path, cvm.add(op, [cvm.variable(X)], shape, **attributes)))


def test_the_c_api_on_its_own(tmp_path, build):
    cvm, api = Cvm(), CApi(build)
    y = cvm.add("broadcast_add", [cvm.variable(X), cvm.variable(np.array([1]))], X.shape)
    path = cvm.save(tmp_path, y, lambda graph: graph.update(postprocess="argmax"))
    _, model = api.load(path)
    assert (api.text("Version", model), api.text("PreprocessMethod", model)) == (
        "cvm_1.1.0",
        "argmax",
    )
    assert api.run(model, np.int8(X).tobytes()) == (0, np.int32(X.argmax(-1)).tobytes())
    assert api.run(model, b"short")[0] == api.library.CVMAPIInference(None, b"", 0, b"") == 1
    assert api.library.CVMAPIFreeModel(model) == api.library.CVMAPIFreeModel(None) == 0
    assert api.load(path, device=7)[0] == 2
    whole = (path / "params").read_bytes()
    for length in range(len(whole)):
        (path / "params").write_bytes(whole[:length])
        assert api.load(path)[0] == 1


@pytest.fixture
def recorded(corpus):
    with (corpus / "cvm" / "cases.tsv").open() as table:
        cases = [
            (corpus / "cvm" / row["case"], row) for row in csv.DictReader(table, delimiter="\t")
        ]
    assert len(cases) == 97
    return [
        (path, row, np.load(path / "input.npy"), np.load(path / "output.npy"))
        for path, row in cases
    ]


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("isa", ISAS)
def test_the_corpus_through_python(isa, threads, recorded):
    for path, row, x, wanted in recorded:
        model = load_with_isa(path, isa, threads=threads)
        heads = [y.reshape(-1, y.shape[-1]) for y in model.run({"data": x}).values()]
        assert np.hstack(heads).tobytes() == wanted.tobytes(), path
        assert model.cost().cvm_ops == int(row["ops"]), path


@pytest.mark.parametrize(("isa", "device"), [*((isa, 0) for isa in ISAS), ("scalar", 2)])
def test_the_corpus_through_the_c_api(isa, device, recorded, build):
    api = CApi(build)
    for path, row, x, wanted in recorded:
        with mock.patch.dict(os.environ, BITMILL_ISA=isa):
            status, model = api.load(path, device)
        assert (status, api.run(model, x.tobytes())) == (0, (0, wanted.tobytes())), path
        sizes = ["GasFromModel", "StorageSize", "InputLength", "InputTypeSize", "OutputTypeSize"]
        figures = [int(row[key]) for key in ("ops", "storage_bytes", "input_bytes")]
        assert [api.get(name, model) for name in sizes] == [*figures, x.itemsize, wanted.itemsize]
        assert api.get("GasFromGraphFile", (path / "symbol").read_bytes()) == figures[0]
        api.library.CVMAPIFreeModel(model)
