"""Seeing into a model: inspect, its page, check, and intermediate tensors."""

import html
import json
import re
import shutil
import subprocess

import bitmill
import numpy as np
import pytest
from support import Net, assert_close, run_onnxruntime
from test_graphs import convnet, encoder_layer

HOSTILE = '</script><img src=x onerror="document.body.remove()">\\"&{{}}'


def save_encoder(folder, layers=1):
    net = Net()
    y = net.input(1, 21, 40)
    for _ in range(layers):
        y = encoder_layer(net, y)
    net.nodes[-1].name = HOSTILE
    return net, net.save(folder, y)


def test_inspect_names_the_rules_and_each_step_s_nodes(cli, tmp_path):
    net, path = save_encoder(tmp_path)
    report = json.loads(cli("inspect", path, "--json").stdout)
    assert {"attention": 1, "gelu": 1, "normalize": 2}.items() <= report["rules"].items()
    named = [name for step in report["steps"] for name in step["nodes"]]
    assert sorted(named) == sorted(
        n.name for n in net.nodes if n.op_type not in ("Shape", "Concat")
    )
    (wide,) = (step for step in report["steps"] if "Gelu" in step["ops"])
    assert any(name.startswith("erf") for name in wide["nodes"])
    assert (wide["root"], wide["stored_bytes"], wide["inputs"]) == ("MatMul", 21 * 100 * 4, [3])
    assert wide["weight_bytes"] >= 41 * 100 * 4
    assert wide["apart_because"] == "a group has one root"
    text = cli("inspect", path).stdout
    assert "gelu 1" in text
    assert all(name in text for name in wide["nodes"])


def test_a_rule_can_be_turned_off(cli, steps, tmp_path):
    net, path = save_encoder(tmp_path)
    assert "Attention" not in steps(path, "--disable-rule", "gelu,attention")
    assert "gleu" in cli("inspect", path, "--disable-rule=gleu", status=2).stderr
    expected = run_onnxruntime(path, net.feed)
    for rules in [*bitmill.rule_names(), bitmill.rule_names()]:
        assert_close(bitmill.load(path, disabled_rules=rules).run(net.feed), expected)
    with pytest.raises(bitmill.Error, match="there is no rule 'gleu'; the rules are: merge"):
        bitmill.load(path, disabled_rules=["gleu"])


def test_the_manual_lists_every_rule(root):
    manual = (root / "docs/optimiser.md").read_text()
    assert [name for name in bitmill.rule_names() if f"`{name}`" not in manual] == []


def test_any_tensor_can_be_requested_or_dumped(cli, tmp_path):
    net = Net()
    y = convnet(net, net.input(1, 3, 24, 26))
    folded, kept = (
        net.nodes[0].output[0],
        net.nodes[2].output[0],
    )  # Before the norm, and after ReLU.
    expected = run_onnxruntime(net.save(tmp_path, folded, kept), net.feed)
    path = net.save(tmp_path, y)
    np.savez(tmp_path / "in.npz", **net.feed)
    cli(
        "run",
        path,
        tmp_path / "in.npz",
        "--tensor",
        folded,
        "--tensor",
        kept,
        "-o",
        tmp_path / "a.npz",
    )
    assert_close(np.load(tmp_path / "a.npz"), expected)
    cli("run", path, tmp_path / "in.npz", "--dump", "-o", tmp_path / "b.npz")
    dumped = np.load(tmp_path / "b.npz")
    assert folded not in dumped
    assert_close({kept: dumped[kept]}, expected[1:])
    assert bitmill.load(path).tensor_names == [node.output[0] for node in net.nodes]
    assert (
        "no tensor 'nope'"
        in cli("run", path, tmp_path / "in.npz", "--tensor=nope", status=1).stderr
    )


def test_a_trace_crosses_stages(tmp_path):
    net = Net()
    x = net.Relu(net.input(9))
    y = net.Neg(net.Gather(x, places := net.NonZero(x)))
    trace = bitmill.load(net.save(tmp_path, y)).trace(net.feed)
    assert list(trace) == [node.output[0] for node in net.nodes]
    np.testing.assert_array_equal(trace[y], -trace[x][trace[places]])


def test_check_names_the_first_tensor_that_differs(cli, tmp_path):
    net = Net()
    path = net.save(tmp_path, y := convnet(net, net.input(1, 3, 24, 26)))
    assert re.match(r"\d\d tensors agree", cli("check", path).stdout)
    assert "'batchnormalization1_0'" in cli("check", path, "--precision=f16", status=1).stdout
    original = path.rename(tmp_path / "original.onnx")
    (changed,) = (node for node in net.nodes if node.op_type == "HardSwish")
    changed.op_type = "Relu"
    done = cli("check", net.save(tmp_path, y), "--against", original, status=1)
    assert f"the first that differs is '{changed.output[0]}'" in done.stdout


def test_check_pairs_inputs_and_outputs_by_place(cli, tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Abs(x := net.input(5))).rename(tmp_path / "abs.onnx")
    other = net.save(tmp_path, net.Max(x, net.Neg(x)))
    assert cli("check", path, "--against", other).stdout == "1 tensors agree\n"
    cli("check", path, "--against", net.save(tmp_path, net.Log(x)), status=1)


PROBE = """<script>
  const search_box = document.querySelector("input");
  search_box.value = "onerror";
  search_box.dispatchEvent(new Event("input"));
  const box = (element) => element.getBoundingClientRect();
  const boxes = (pane, selector) => [...pane.querySelectorAll(selector)].map(box);
  const within = (a, b) =>
    a.top >= b.top && a.bottom <= b.bottom && a.left >= b.left && a.right <= b.right;
  const meet = (a, b) =>
    a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const panes = [...document.querySelectorAll(".drawing")].map((pane) => {
    const nodes = boxes(pane, ".node");
    return {
      boxes: nodes.length,
      overlaps: nodes.filter((a) => nodes.some((b) => meet(a, b))).length,
      lowest_text: Math.min(...boxes(pane, "text").map((text) => text.height)),
      widths: pane.scrollWidth / pane.clientWidth,
      shows_choice: boxes(pane, ".chosen").some((chosen) => within(chosen, box(pane))),
    };
  });
  const result = {
    panes,
    details: byId("details").textContent,
    rules: byId("rules").textContent,
    slowest: byId("slowest").rows.length,
    fetched: performance.getEntriesByType("resource").length + document.images.length,
  };
  append(document.body, "output", JSON.stringify(result));
</script>"""


def test_the_page_of_a_twelve_layer_encoder_works_in_a_browser(cli, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    page = tmp_path / "page.html"
    cli("inspect", save_encoder(tmp_path, layers=12)[1], "--html", page)
    page.write_text(page.read_text() + PROBE)
    options = [
        "--headless",
        "--no-sandbox",
        "--window-size=1600,900",
        f"--user-data-dir={tmp_path}/profile",
        "--disable-background-networking",
    ]
    dom = subprocess.run(
        [browser, *options, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    result = json.loads(html.unescape(re.findall(r"<output>(.*)</output>", dom)[-1]))
    assert HOSTILE in result["details"]
    assert "attention12" in result["rules"]
    assert (result["slowest"], result["fetched"], result["panes"][1]["boxes"]) == (12, 0, 7 * 12)
    for pane in result["panes"]:
        assert pane["overlaps"] == 0
        assert pane["lowest_text"] >= 12
        assert pane["widths"] < 1.5
        assert pane["shows_choice"]


def test_a_page_that_cannot_be_made_leaves_the_old_one(cli, tmp_path, monkeypatch):
    path, page = save_encoder(tmp_path)[1], tmp_path / "page.html"
    page.write_text("old")
    assert (
        "cannot write" in cli("inspect", path, "--html", tmp_path / "no/page.html", status=1).stderr
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install Graphviz" in cli("inspect", path, "--html", page, status=1).stderr
    assert page.read_text() == "old"
