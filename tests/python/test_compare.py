"""The compare command."""

import shlex

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import (
    TINY_DETECTOR,
    assert_same,
    make_model,
    onnxruntime_outputs,
    pliant,
    pliant_json,
    port,
    run_sets,
    save_model,
)
from overflowing import chain, scales_around

HALF = ["--device", "reference", "--precision", "fp16"]


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0), ("fp16", 1e-5), ("bf16", 1e-4)])
def test_a_sound_model_agrees(device, precision, least):
    against = "cpu" if device == "reference" else "reference"
    options = ["--shape", "1x3x32x64", "--device", device, "--precision", precision, "--against", against]
    result = pliant_json("compare", TINY_DETECTOR, *options)
    assert (result["ok"], result["first"]) == (True, None)
    assert least <= result["outputs"]["scores"]["error"] <= result["tolerance"]


@pytest.mark.parametrize("layer", [1, 2, 5])
def test_the_layer_that_overflows_is_named(tmp_path, layer):
    model = chain(tmp_path / "m.onnx", scales_around(layer))
    first = pliant_json("compare", model, *HALF, status=1)["first"]
    assert first["node"] == f"/layer{layer}/product"
    assert "infinite" in first["fault"]
    assert first["largest"] > 65504
    pliant("compare", model, "--device", "cpu")


@pytest.mark.parametrize("lasts", [1, 3])
def test_each_cure_mends_a_run(device, tmp_path, lasts):
    model = chain(tmp_path / "m.onnx", scales_around(2, lasts))
    half = ["--device", device, "--precision", "fp16"]
    keeping, widening = pliant_json("compare", model, *half, status=1)["cures"]
    assert keeping["flags"][:2] == ["--keep-fp32", "/layer2/product"]
    assert set(keeping["flags"][1::2]) <= {f"/layer{i}/product" for i in range(2, 2 + lasts)}
    assert widening["flags"] == ["--precision", "bf16"]

    sets = [{"x": np.random.default_rng(1).random((4, 16), np.float32)}]
    [wanted] = onnxruntime_outputs(onnx.load(model), sets)
    for flags, tolerance in [([*half, *keeping["flags"]], 2e-3), (["--device", device, *widening["flags"]], 2e-2)]:
        _, [got] = run_sets(model, sets, tmp_path, *flags)
        assert_same(got, wanted, tolerance)


def test_a_printed_cure_can_be_pasted_into_a_shell(tmp_path):
    model = chain(tmp_path / "m.onnx", scales_around(2), name="Zoë's $layer {}")
    said = pliant("compare", model, *HALF, status=1).stdout
    assert "and fp16 ends at 65504" in said
    flags = next(line for line in said.splitlines() if "mends it" in line).split(" mends it")[0]
    assert shlex.split(flags) == ["--keep-fp32", "/Zoë's $layer 2/product"]
    pliant("compare", model, *HALF, *shlex.split(flags))


def test_rounding_that_no_node_is_to_blame_for_is_mended_by_fp32(tmp_path):
    model = chain(tmp_path / "m.onnx", [1] * 20)
    [cure] = pliant_json("compare", model, *HALF, "--tolerance", "1e-6", status=1)["cures"]
    assert cure["flags"] == ["--precision", "fp32"]


@pytest.mark.parametrize(
    ("against", "baseline"),
    [("fp32", ("reference", "fp32")), ("BF16", ("reference", "bf16")), ("cpu, fp16", ("cpu", "fp16"))],
)
def test_the_baseline_is_a_device_or_a_precision(tmp_path, against, baseline):
    result = pliant_json("compare", chain(tmp_path / "m.onnx", [1] * 3), *HALF, "--against", against)
    assert (result["against"], result["against_precision"]) == baseline


def test_an_overflow_is_traced_through_sequences_and_sizes_that_come_from_data(tmp_path):
    tail = [
        helper.make_node("SplitToSequence", ["last"], ["rows"]),
        helper.make_node("ConcatFromSequence", ["rows"], ["joined"], axis=0),
        helper.make_node("Compress", ["joined", "wanted"], ["y"], axis=0),
    ]
    wanted = {"wanted": np.array([True, False, True, True])}
    model = chain(tmp_path / "m.onnx", [1000, 1000, 0.001], tail=tail, tail_weights=wanted)
    result = pliant_json("compare", model, *HALF, status=1)
    assert result["first"]["node"] == "/layer1/product"
    assert result["cures"][0]["flags"] == ["--keep-fp32", "/layer1/product"]


def test_a_nan_on_both_sides_fails_and_is_traced(tmp_path):
    steps = [("Neg", "x", "a"), ("Exp", "x", "b"), ("Sqrt", "a", "c"), ("Tanh", "c", "d")]
    nodes = [helper.make_node(op, [source], [result], op.lower()) for op, source, result in steps]
    nodes.append(helper.make_node("Add", ["b", "d"], ["y"], "add"))
    model = save_model(make_model(nodes, [port("x", ["n"])], [port("y", None)]), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([-1, 4, -9], np.float32))
    result = pliant_json("compare", model, "--input", tmp_path / "x.npy", "--device", "cpu", status=1)
    assert (result["first"]["node"], result["first"]["op"]) == ("sqrt", "Sqrt")
    assert result["first"]["fault"].startswith("NaN in 1 of 3")
    assert result["cures"] == []


def test_the_tolerance_decides(tmp_path):
    model = chain(tmp_path / "m.onnx", [1] * 3)
    [output] = pliant_json("compare", model, *HALF)["outputs"].values()
    pliant("compare", model, *HALF, "--tolerance", output["error"] * 1.01)
    assert "DIFFERS" in pliant("compare", model, *HALF, "--tolerance", output["error"] * 0.99, status=1).stdout


def test_wrong_calls():
    assert "/neck/Concat" in pliant("compare", TINY_DETECTOR, "--shape", "1x3x64x72", status=1).stderr
    same = ["--shape", "1x3x32x32", "--device", "reference"]
    assert "both sides" in pliant("compare", TINY_DETECTOR, *same, status=2).stderr
    assert "'fp8'" in pliant("compare", TINY_DETECTOR, *same, "--against", "fp8", status=2).stderr


def test_a_loop_is_mended_as_a_whole(tmp_path):
    random = np.random.default_rng(0)
    weights = {"trips": np.int64(2), "grow": random.random((16, 16), np.float32) * 3e4}
    weights["shrink"] = random.random((16, 16), np.float32) * 1e-4
    steps = [
        helper.make_node("MatMul", ["before", "grow"], ["huge"], "/body/grow"),
        helper.make_node("MatMul", ["huge", "shrink"], ["after"], "/body/shrink"),
        helper.make_node("Identity", ["goes_on"], ["still"]),
    ]
    carried = [port("trip", [], np.int64), port("goes_on", [], np.bool_), port("before", [4, 16])]
    body = helper.make_graph(steps, "body", carried, [port("still", [], np.bool_), port("after", [4, 16])])
    loop = helper.make_node("Loop", ["trips", "", "x"], ["y"], "/loop", body=body)
    model = save_model(make_model([loop], [port("x", [4, 16])], [port("y", None)], weights), tmp_path / "m.onnx")
    result = pliant_json("compare", model, *HALF, status=1)
    assert result["cures"][0]["flags"][-2:] == ["--keep-fp32", "/loop"]


def test_the_inputs_may_come_from_an_npz_file(tmp_path):
    model = chain(tmp_path / "m.onnx", [1, 1])
    np.savez(tmp_path / "huge.npz", x=np.full((4, 16), 1e6, np.float32))
    assert pliant_json("compare", model, *HALF)["ok"]
    assert pliant_json("compare", model, tmp_path / "huge.npz", *HALF, status=1)["first"]["node"] == "/layer0/product"
