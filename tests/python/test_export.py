"""`pliant export` and `check --target`, with ONNX Runtime and onnx.checker as the judges."""

import json
import os
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import (
    ROOT,
    TINY_DETECTOR,
    assert_same,
    make_model,
    onnxruntime_outputs,
    pliant,
    pliant_json,
    port,
    save_model,
)

CASES = ROOT / "tests" / "cases"
CASE_NAMES = sorted(path.stem for path in CASES.glob("*.onnx"))
node = helper.make_node


def export(source, folder, *options):
    pliant("export", source, "-o", folder / "out.onnx", *options)
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return onnx.load(folder / "out.onnx")


def operators(model):
    return [each.op_type for each in model.graph.node]


def axes_of(value):
    return [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]


def valid_inputs(name):
    """The smaller valid probes of a case, as arrays."""
    case = json.loads((CASES / f"{name}.json").read_text())
    draw = np.random.default_rng(0)
    probes = [probe for probe in case["probes"] if probe["ok"]]
    return [
        {
            input: np.reshape(probe.get("values", {}).get(input, draw.random(shape)), shape).astype(
                case["inputs"][input]["dtype"]
            )
            for input, shape in probe["shapes"].items()
        }
        for probe in probes
        if all(0 < np.prod(shape) < 400_000 for shape in probe["shapes"].values())
    ][:12]


def assert_equivalent(original, exported, input_sets):
    """Also holds every annotation to the value that it describes."""
    assert input_sets
    wanted = onnxruntime_outputs(original, input_sets)
    names = {each.name for each in exported.graph.input}
    input_sets = [{name: array for name, array in inputs.items() if name in names} for inputs in input_sets]
    for got, expected in zip(onnxruntime_outputs(exported, input_sets), wanted, strict=True):
        assert_same(got, expected, tolerance=0)

    opened = onnx.ModelProto.FromString(exported.SerializeToString())
    opened.graph.output.extend(opened.graph.value_info)
    for values in onnxruntime_outputs(opened, input_sets):
        sizes = {}
        for value in opened.graph.output:
            if not all(axis.WhichOneof("value") for axis in value.type.tensor_type.shape.dim):
                continue
            for axis, size in zip(axes_of(value), values[value.name].shape, strict=True):
                assert size == (sizes.setdefault(axis, size) if isinstance(axis, str) else axis), value.name


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_case_keeps_its_free_axes(name, tmp_path):
    source = CASES / f"{name}.onnx"
    assert_equivalent(onnx.load(source), export(source, tmp_path), valid_inputs(name))


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_pinned_case_has_no_shape_arithmetic(name, tmp_path):
    source = CASES / f"{name}.onnx"
    by_value = [each["name"] for each in pliant_json("inspect", source)["inputs"] if each.get("sets_shape")]
    input_sets = valid_inputs(name)
    for inputs in (input_sets[0], input_sets[-1]):
        pins = [f"--shape={input}={list(array.shape)}" for input, array in inputs.items()]
        pins += [f"--value={input}={inputs[input].tolist()}" for input in by_value]
        exported = export(source, tmp_path, *pins)
        assert_equivalent(onnx.load(source), exported, [inputs])
        if "NonZero" not in operators(exported):
            assert not {"Shape", "Size", "If"} & set(operators(exported))
            assert all(isinstance(axis, int) for output in exported.graph.output for axis in axes_of(output))


def random_arithmetic(seed):
    """Sizes put through signed integer and real steps, and at last through a 2-D tensor."""
    draw = random.Random(seed)
    opset = draw.choice([11, 17])
    nodes, weights = [], {}

    def add(kind, *inputs, **attributes):
        nodes.append(node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value, dtype=np.int64):
        weights[f"c{len(weights)}"] = np.array(value, dtype)
        return f"c{len(weights) - 1}"

    sizes = [add("Gather", add("Shape", "x"), constant([axis])) for axis in range(2)]
    for _ in range(8):
        a, b = draw.choice(sizes), draw.choice([*sizes, constant([draw.randint(-9, 9)])])
        kind = draw.choice(["Add", "Sub", "Sub", "Mul", "Div", "Mod", "Less", "Equal", "real", "Min", "Max"])
        if kind in ("Div", "Mod"):
            sizes.append(add(kind, a, draw.choice([sizes[0], constant([draw.choice([2, 3, 7, -4])])])))
        elif kind == "real":
            scaled = add("Mul", add("Cast", a, to=TensorProto.FLOAT), constant([0.37], np.float32))
            sizes.append(add("Cast", add("Floor", scaled), to=TensorProto.INT64))
        elif kind in ("Less", "Equal") or (kind in ("Min", "Max") and opset < 12):
            sizes.append(add("Where", add("Equal" if kind == "Equal" else "Less", a, b), draw.choice(sizes), b))
        else:
            sizes.append(add(kind, a, b))
    pairs = add("Transpose", add("Reshape", add("Concat", *sizes, axis=0), constant([-1, 2])))
    result = add("Reshape", pairs, constant([-1]))
    return make_model(nodes, [port("x", ["h", "w"])], [port(result, [10], np.int64)], weights, opset)


@pytest.mark.parametrize("seed", range(60))
def test_random_arithmetic_keeps_its_values(seed, tmp_path):
    model = random_arithmetic(seed)
    exported = export(save_model(model, tmp_path / "in.onnx"), tmp_path)
    assert "Transpose" not in operators(exported)
    assert_equivalent(
        model, exported, [{"x": np.zeros((h, w), np.float32)} for h in (1, 2, 7, 12) for w in (1, 3, 8, 12)]
    )


def test_computed_pads_are_named_and_then_folded(tmp_path):
    source = CASES / "pad_from_2d_shape_tensor.onnx"
    problems = pliant_json("check", source, "--target", "tensorrt-8.4", status=1)["problems"]
    assert ["has no Mod" in problems[0]["message"], "[-1,2]" in problems[1]["message"]] == [True] * len(problems)
    assert "documents" in pliant("check", source, "--target", "tensorrt-8.6").stdout
    exported = export(source, tmp_path)
    assert pliant_json("check", tmp_path / "out.onnx", "--target", "tensorrt-8.4")["warnings"] == []
    wide = [numpy_helper.to_array(each) for each in exported.graph.initializer if each.data_type == TensorProto.INT64]
    assert all(np.abs(array).max() < 2**31 for array in wide)


def test_a_dead_branch_goes(tmp_path):
    source = CASES / "if_from_squeeze.onnx"
    for release in ("8.4", "8.6", "10"):
        assert "branches" in pliant("check", source, "--target", f"tensorrt-{release}", status=1).stdout
    assert "If" not in operators(export(source, tmp_path))
    pliant("check", tmp_path / "out.onnx", "--target", "tensorrt-8.4")


def test_a_branch_that_one_size_takes_stays(tmp_path):
    def body(kind):
        return helper.make_graph([node(kind, ["same"], ["result"])], kind, [], [port("result", None)])

    nodes = [
        node("Identity", ["x"], ["same"]),
        node("Size", ["x"], ["count"]),
        node("Equal", ["count", "rare"], ["is_rare"]),
        node("If", ["is_rare"], ["y"], then_branch=body("Neg"), else_branch=body("Abs")),
    ]
    model = make_model(nodes, [port("x", ["n"])], [port("y", ["n"])], {"rare": np.int64(777)})
    source = save_model(model, tmp_path / "in.onnx")
    assert_equivalent(model, export(source, tmp_path), [{"x": np.ones(n, np.float32)} for n in (1, 776, 777)])
    assert operators(export(source, tmp_path, "--size", "n=777")) == ["Neg"]


@pytest.mark.parametrize(("axis", "dtype", "opset"), [(-1, np.float32, 17), (1, np.float32, 18), (-2, np.float16, 17)])
def test_layer_norm_is_spelt_out_for_tensorrt_8_4(axis, dtype, opset, tmp_path):
    draw = np.random.default_rng(0)
    weights = {name: draw.standard_normal((4, 6)[axis == -1 :]).astype(dtype) for name in ("scale", "bias")}
    norm = node("LayerNormalization", ["x", "scale", "bias"], ["y"], axis=axis, epsilon=0.5)
    model = make_model([norm], [port("x", ["n", 4, 6], dtype)], [port("y", ["n", 4, 6], dtype)], weights, opset)
    exported = export(save_model(model, tmp_path / "in.onnx"), tmp_path, "--target", "tensorrt-8.4")
    assert "LayerNormalization" not in operators(exported)
    inputs = [{"x": (draw.standard_normal((3, 4, 6)) * scale).astype(dtype)} for scale in (1, 1000)]
    for got, wanted in zip(onnxruntime_outputs(exported, inputs), onnxruntime_outputs(model, inputs), strict=True):
        assert_same(got, wanted)


def test_one_axis_can_be_pinned(tmp_path):
    exported = export(TINY_DETECTOR, tmp_path, "--size", "height=64", "--size", "width=96")
    assert axes_of(exported.graph.input[0]) == ["batch", 3, 64, 96]


def test_metadata_and_external_data(tmp_path):
    model = onnx.load(TINY_DETECTOR)
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    exported = export(save_model(model, tmp_path / "in.onnx"), tmp_path, "--external-data")
    assert {each.key: each.value for each in exported.metadata_props} == {"names": "{0: 'cat'}"}
    assert (tmp_path / "out.onnx.data").stat().st_size > 0
    picture = np.random.default_rng(0).random((1, 3, 64, 96), np.float32)
    assert_equivalent(model, exported, [{model.graph.input[0].name: picture}])


def test_a_refused_export_leaves_the_old_file(tmp_path):
    (tmp_path / "out.onnx").write_text("old")
    for pin in (["--shape", "1x3x608x456"], ["--size", "width=456"]):
        assert "448" in pliant("export", TINY_DETECTOR, "-o", tmp_path / "out.onnx", *pin, status=1).stderr
    assert (
        "did you mean 'width'"
        in pliant("export", TINY_DETECTOR, "-o", tmp_path / "out.onnx", "--size", "widht=64", status=2).stderr
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("nodes", "refused_by", "words"),
    [
        ([node("LayerNormalization", ["x", "scale"], ["y"])], ["8.4"], "has no LayerNormalization"),
        ([node("Det", ["x"], ["y"])], ["8.4", "8.6", "10"], "has no Det"),
        ([node("TopK", ["x", "k"], ["y", "i"])], ["8.4", "8.6", "10"], "the limit is 3840"),
        (
            [node("Neg", ["one"], ["axes"]), node("Unsqueeze", ["x", "axes"], ["y"])],
            ["8.4", "8.6", "10"],
            "computes its axes",
        ),
        ([node("EfficientNMS_TRT", ["x"], ["y"], domain="TRT")], [], "needs a plugin"),
    ],
)
def test_a_release_refuses_what_its_documents_say(nodes, refused_by, words, tmp_path):
    weights = {"scale": np.ones(5000, np.float32), "k": np.array([4000]), "one": np.array([1])}
    source = save_model(make_model(nodes, [port("x", ["n", 5000])], [port("y", None)], weights), tmp_path / "in.onnx")
    for release in ("8.4", "8.6", "10"):
        done = pliant("check", source, "--target", f"tensorrt-{release}", status=int(release in refused_by))
        assert (words in done.stdout) == (release in refused_by or not refused_by)


@pytest.mark.full
def test_weights_past_2_gib_go_to_a_second_file(tmp_path):
    import onnxruntime

    rows = 2**21 + 8
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * 1024)
        file.write(np.arange(256, dtype=np.float32).tobytes())
    model = make_model([node("Gather", ["table", "i"], ["y"])], [port("i", ["n"], np.int64)], [port("y", ["n", 256])])
    table = model.graph.initializer.add(name="table", dims=[rows, 256], data_type=TensorProto.FLOAT, data_location=1)
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    try:
        assert pliant_json("export", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", timeout=600)["data_file"]
        onnx.checker.check_model(tmp_path / "out.onnx")
        (got,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"i": np.array([rows - 1])})
        np.testing.assert_array_equal(got[0], np.arange(256))
    finally:
        (tmp_path / "out.onnx.data").unlink(missing_ok=True)


@pytest.mark.full
def test_sam_encoder_passes_tensorrt_8_4s_rule_on_shape_tensors(tmp_path):
    if "PLIANT_MODELS" not in os.environ:
        pytest.skip("PLIANT_MODELS does not name a folder of exports")
    source = Path(os.environ["PLIANT_MODELS"]) / "sam_encoder.onnx"

    def reshapes(path):
        return pliant("check", path, "--target", "tensorrt-8.4", status=None).stdout.count("[-1,2]")

    export(source, tmp_path, "--target", "tensorrt-8.4")
    pliant("check", tmp_path / "out.onnx", "--target", "tensorrt-8.4")
    exported = export(source, tmp_path)
    assert (reshapes(source), reshapes(tmp_path / "out.onnx")) == (8, 0)
    inputs = [{"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 1024, 1024), np.float32)}]
    assert_same(onnxruntime_outputs(exported, inputs)[0], onnxruntime_outputs(onnx.load(source), inputs)[0])


def test_export_never_overwrites_its_source(tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(Path(TINY_DETECTOR).read_bytes())
    assert "would overwrite" in pliant("export", source, "-o", source, status=2).stderr
    assert source.read_bytes() == Path(TINY_DETECTOR).read_bytes()
