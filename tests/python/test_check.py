"""`check` and `inspect` as scripts use them, and `run` on the shapes that they accept."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import ROOT, assert_same, make_model, onnxruntime_outputs, pliant, pliant_json, port, run_sets, save_model

CASES = ROOT / "tests" / "cases"
NECK = CASES / "fpn_upsample_concat.onnx"
RUNNABLE = [
    path.stem for path in sorted(CASES.glob("*.json")) if json.loads(path.read_text())["kind"] in ("shape", "import")
]


def test_a_refusal_as_json():
    verdict = pliant_json("check", NECK, "--shape", "1x3x608x456", status=1)
    (problem,) = verdict.pop("problems")
    assert "30 and 29" in problem.pop("message")
    assert problem == {"input": "images", "axis": 3, "got": 456, "node": "/neck.0/Concat", "nearest": [448, 473]}
    nearest = {"images": [1, 3, 608, 448]}
    assert verdict == {"ok": False, "nearest": nearest, "outputs": {}, "runtime_checks": [], "warnings": []}


def test_an_acceptance_gives_the_outputs():
    verdict = pliant_json("check", NECK, "--shape", "images=2x3x608x473")
    assert (verdict["ok"], verdict["problems"], verdict["outputs"]) == (True, [], {"output": [2, 8, 76, 60]})
    assert "2x8x76x60" in pliant("check", NECK, "--shape", "2x3x608x473").stdout


def test_a_size_that_only_a_run_can_tell_is_null():
    verdict = pliant_json("check", CASES / "nms_empty_result.onnx", "--shape", "scores=8", "--shape", "boxes=8x4")
    assert verdict["outputs"] == {"output": [None, 5]}
    assert any("NonMaxSuppression" in line for line in verdict["runtime_checks"])


def test_values_that_set_a_shape():
    words = ["check", CASES / "output_size_from_values.onnx", "--shape", "low_res_masks=2x1x16x16"]
    assert pliant_json(*words, "--value", "orig_im_size=48,64")["outputs"] == {"output": [2, 1, 48, 64]}
    assert pliant_json(*words, "--value", "orig_im_size=1,129", status=1)["nearest_values"] == {
        "orig_im_size": [1, 128]
    }
    assert "orig_im_size" in pliant(*words, status=2).stderr


def test_a_missing_shape_is_a_wrong_call():
    assert "batch x 3 x height x width" in pliant("check", NECK, status=2).stderr


def test_an_axis_declared_as_0_is_free(tmp_path):
    relu = onnx.helper.make_node("Relu", ["x"], ["y"])
    path = save_model(make_model([relu], [port("x", [0, 3, 0])], [port("y", [1, 1])]), tmp_path / "zero.onnx")
    for shape in ([2, 3, 5], [0, 3, 0]):
        assert pliant_json("check", path, "--shape", "x".join(map(str, shape)))["outputs"] == {"y": shape}


def test_inspect_as_json():
    description = pliant_json("inspect", NECK)
    assert description["inputs"][0]["shape"] == ["batch", 3, "height", "width"]
    assert [axis.get("proved") for axis in description["inputs"][0]["axes"]] == [True, None, True, True]
    assert description["outputs"][0]["shape"][3] == "4 * ceil(width / 32)"
    assert description["conditions"] == [
        f"{axis} must be a multiple of 32, or up to 7 below one" for axis in ("height", "width")
    ]


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_case_runs_as_onnxruntime_runs_it(name, device, tmp_path):
    case = json.loads((CASES / f"{name}.json").read_text())
    valid = [probe for probe in case["probes"] if probe["ok"]]
    smallest = sorted(valid, key=lambda probe: sum(np.prod(shape) for shape in probe["shapes"].values()))
    random = np.random.default_rng(0)
    input_sets = [
        {
            key: np.asarray(probe.get("values", {}).get(key, random.normal(size=shape)), case["inputs"][key]["dtype"])
            for key, shape in probe["shapes"].items()
        }
        for probe in [valid[0], *smallest[:3]]
    ]
    path = CASES / f"{name}.onnx"
    _, outputs = run_sets(path, input_sets, tmp_path, "--device", device, "--precision", "fp32")
    for got, wanted in zip(outputs, onnxruntime_outputs(onnx.load(path), input_sets), strict=True):
        assert_same(got, wanted)


def steered(folder, op, axes, value_axes, *between):
    """One node whose last input, `at`, is given by each call."""
    node = helper.make_node(op, ["x", *between, "at"], ["y"])
    inputs = [port("x", axes), port("at", value_axes, np.int64)]
    weights = {"zero": np.array([0]), "far": np.array([99])} if between else {}
    return save_model(make_model([node], inputs, [port("y", None)], weights, opset=18), folder / "steered.onnx")


@pytest.mark.parametrize(
    ("node", "shape", "given", "rule", "nearest"),
    [
        (("CumSum", ["n", "m"], []), "2x3", 2, "-2 to 1", 1),
        (("CumSum", ["n", "m"], []), "2x3", -3, "-2 to 1", -2),
        (("CumSum", ["n"], []), "3", 1, "-1 or 0", 0),
        (("ReduceSum", ["n", "m", "k"], [1]), "2x3x4", 5, "-3 to 2", 2),
        (("Unsqueeze", ["n", "m"], [1]), "2x3", -7, "-3 to 2", -3),
        (("Slice", ["n"], [1], "zero", "far", "zero"), "3", 0, "anything but 0", 1),
        (("Reshape", [6], [1]), "6", 5, "-1, 0 or 6", 6),
        (("Tile", [6], [1]), "6", -2, "at least 0", 0),
    ],
)
def test_the_rule_of_a_value_covers_zero_and_below(node, shape, given, rule, nearest, tmp_path):
    words = ["check", steered(tmp_path, *node), "--shape", f"x={shape}", "--value"]
    refusal = pliant(*words, f"at={given}", status=1).stdout
    assert f" must be {rule} (checked" in refusal
    assert refusal.endswith(f"nearest values that work: at={nearest}\n")
    pliant(*words, f"at={nearest}")


@pytest.mark.parametrize(("axes", "rule"), [(["n", "m"], "-2 to 1"), (["n"], "-1 or 0")])
def test_inspect_gives_every_axis_that_an_input_may_name(axes, rule, tmp_path):
    text = pliant("inspect", steered(tmp_path, "CumSum", axes, [])).stdout
    assert f"at must be {rule}\n" in text
    assert "no shape" not in text


def test_rows_may_mix_where_a_call_chooses_the_axis_to_reduce(tmp_path):
    assert "rows never mix" not in pliant("inspect", steered(tmp_path, "ReduceSum", ["n", "m"], [1])).stdout
