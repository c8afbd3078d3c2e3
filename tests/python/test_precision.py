"""fp16 and bf16: what stays in fp32 by itself, the report of an overflow, and its cures."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import ROOT, assert_same, make_model, onnxruntime_outputs, pliant, port, run_sets, save_model
from overflowing import WIDTH, chain, scales_around

CASES = [
    path for path in sorted((ROOT / "tests" / "cases").glob("*.json")) if '"kind": "precision"' in path.read_text()
]
ONES = [{"x": np.ones((4, WIDTH), np.float32)}]


def run(model, sets, folder, device, *flags, precision="fp16", status=0):
    return run_sets(model, sets, folder, "--device", device, "--precision", precision, *flags, status=status)


def assert_close(model, sets, folder, device, tolerance, *flags, precision="fp16"):
    _, [got] = run(model, sets, folder, device, *flags, precision=precision)
    assert_same(got, onnxruntime_outputs(onnx.load(model), sets)[0], tolerance)
    return got


def inputs_of(case):
    facts = json.loads(case.read_text())
    random = np.random.default_rng(0)
    shapes = facts["probes"][0]["shapes"]
    return {name: random.normal(0, facts["input_scale"], shape).astype(np.float32) for name, shape in shapes.items()}


def test_there_are_cases():
    assert len(CASES) >= 4


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_case_that_ruins_plain_fp16(case, device, tmp_path):
    assert_close(case.with_suffix(".onnx"), [inputs_of(case)], tmp_path, device, 0.02)


def between_products(model, shapes, output_shape):
    """The case with a product before each input and one after its output, so that it lies where fp16 is used."""
    graph = model.graph

    def copy_by_products(source, result, shape):
        width = shape[-1]
        spread = np.tile(np.eye(width, dtype=np.float32), 8)
        for name, weights in [("spread", spread), ("join", spread.T / 8)]:
            graph.initializer.append(numpy_helper.from_array(weights, f"{result}_{name}"))
        return [
            helper.make_node("MatMul", [source, f"{result}_spread"], [f"{result}_wide"]),
            helper.make_node("MatMul", [f"{result}_wide", f"{result}_join"], [result]),
        ]

    nodes = list(graph.node)
    for node in nodes:
        node.input[:] = [f"{name}_copy" if name in shapes else name for name in node.input]
    before = [node for name, shape in shapes.items() for node in copy_by_products(name, f"{name}_copy", shape)]
    after = copy_by_products(graph.output[0].name, "y", output_shape)
    graph.output[0].name = "y"
    graph.CopyFrom(helper.make_graph([*before, *nodes, *after], "case", graph.input, graph.output, graph.initializer))
    return model


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_case_in_the_middle_of_a_network(case, device, tmp_path):
    probe = json.loads(case.read_text())["probes"][0]
    model = between_products(onnx.load(case.with_suffix(".onnx")), probe["shapes"], probe["outputs"]["output"])
    if device == "reference" and max(np.prod(shape) for shape in probe["shapes"].values()) > 1e5:
        pytest.skip("too large for the reference back end")
    assert_close(save_model(model, tmp_path / "m.onnx"), [inputs_of(case)], tmp_path, device, 0.02)


def test_positions_that_a_product_gives_keep_their_digits(device, tmp_path):
    """Past 2048, fp16 has no odd numbers. The positions have two readers, so they are stored."""
    random = np.random.default_rng(0)
    weights = {
        "sum": np.ones((WIDTH, 1), np.float32),
        "table": random.normal(size=(4096, WIDTH)).astype(np.float32),
        "w": random.normal(size=(WIDTH, WIDTH)).astype(np.float32),
        "frequencies": random.random(WIDTH, np.float32),
    }
    nodes = [
        helper.make_node("MatMul", ["x", "sum"], ["position"]),
        helper.make_node("Cast", ["position"], ["index"], to=onnx.TensorProto.INT64),
        helper.make_node("Gather", ["table", "index"], ["rows"]),
        helper.make_node("MatMul", ["rows", "w"], ["y"]),
        helper.make_node("Mul", ["position", "frequencies"], ["angles"]),
        helper.make_node("Sin", ["angles"], ["waves"]),
        helper.make_node("MatMul", ["waves", "w"], ["z"]),
    ]
    model = make_model(nodes, [port("x", [32, WIDTH])], [port("y", None), port("z", None)], weights)
    sets = [{"x": random.integers(130, 250, (32, WIDTH)).astype(np.float32)}]
    assert_close(save_model(model, tmp_path / "m.onnx"), sets, tmp_path, device, 2e-3)


def attention(path, fused, key_bias, query_gain):
    random = np.random.default_rng(0)
    weights = {"heads": np.array([0, 0, 2, WIDTH // 2])}
    matrices = random.normal(0, 0.25, (3, WIDTH, WIDTH)).astype(np.float32)
    matrices[0] *= query_gain
    matrices[0, 0, 0] = max(matrices[0, 0, 0], 1e-4)  # Else the whole matrix may be too small for fp16.
    biases = (random.normal(size=(3, WIDTH)) + np.array([[0], [key_bias], [0]])).astype(np.float32)
    biases[0] *= query_gain
    projections = [("all", np.hstack(matrices), biases.ravel())] if fused else zip("qkv", matrices, biases, strict=True)
    nodes = []
    for name, matrix, bias in projections:
        weights |= {f"w_{name}": matrix, f"b_{name}": bias}
        nodes.append(helper.make_node("MatMul", ["x", f"w_{name}"], [f"p_{name}"]))
        nodes.append(helper.make_node("Add", [f"p_{name}", f"b_{name}"], [name]))
    if fused:
        nodes.append(helper.make_node("Split", ["all"], list("qkv"), axis=2))
    for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes.append(helper.make_node("Reshape", [name, "heads"], [f"{name}_heads"]))
        nodes.append(helper.make_node("Transpose", [f"{name}_heads"], [f"{name}_ordered"], perm=order))
    nodes += [
        helper.make_node("MatMul", ["q_ordered", "k_ordered"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["shares"]),
        helper.make_node("MatMul", ["shares", "v_ordered"], ["y"]),
    ]
    return save_model(make_model(nodes, [port("x", ["batch", "tokens", WIDTH])], [port("y", None)], weights), path)


TOKENS = [{"x": np.random.default_rng(1).normal(size=(2, 33, WIDTH)).astype(np.float32)}]


def plan_in_fp16(model, *words):
    return pliant(
        "bench", model, "--device", "reference", "--precision", "fp16", "--plan", "--runs", "1", *words
    ).stdout


@pytest.mark.parametrize("fused", [False, True], ids=["three projections", "one projection"])
def test_the_bias_of_the_keys_is_dropped_and_the_other_two_stay(device, tmp_path, fused):
    """Keys of 100000 would overflow. One projection is judged as a whole, so its bias must be less."""
    model = attention(tmp_path / "m.onnx", fused, key_bias=1 if fused else 1e5, query_gain=1 if fused else 1e-5)
    assert re.search(r"Attention .*\n +of t\d+h", plan_in_fp16(model, "--shape", "2x33x16"))
    assert_close(model, TOKENS, tmp_path, device, 5e-3)


def test_attention_with_huge_scores_stays_in_fp32(device, tmp_path):
    assert_close(attention(tmp_path / "m.onnx", False, key_bias=0, query_gain=30), TOKENS, tmp_path, device, 1e-4)


def test_an_overflow_is_reported_with_its_cure(device, tmp_path):
    model = chain(tmp_path / "m.onnx", scales_around(2))
    done, written = run(model, ONES, tmp_path, device, status=2)
    assert written == []
    for words in ["fp16 gives NaN or infinite values", "'y'", "--precision bf16", "--keep-fp32", "pliant compare"]:
        assert words in done.stderr
    _, [got] = run(model, ONES, tmp_path, device, "--allow-non-finite")
    assert not np.isfinite(got["y"]).any()


@pytest.mark.parametrize("op", ["Sigmoid", "ArgMax"])
def test_an_overflow_that_the_outputs_would_hide_is_reported(device, tmp_path, op):
    model = chain(tmp_path / "m.onnx", scales_around(2), tail=[helper.make_node(op, ["last"], ["y"])])
    assert "/layer7/product" in run(model, ONES, tmp_path, device, status=2)[0].stderr


def two_products(folder, between, first_scale, second_scale):
    """`between` leads from the first product's result 'p' to the second's operand 'r'."""
    random = np.random.default_rng(0)
    first, second = random.standard_normal((2, WIDTH, WIDTH), np.float32)
    weights = {"a": first * np.float32(first_scale), "b": second * np.float32(second_scale)}
    weights |= {"zero": np.float32(0), "six": np.float32(6)}
    nodes = [helper.make_node("MatMul", ["x", "a"], ["p"], "first"), between]
    nodes.append(helper.make_node("MatMul", ["r", "b"], ["y"]))
    return save_model(make_model(nodes, [port("x", [4, WIDTH])], [port("y", None)], weights), folder / "m.onnx")


@pytest.mark.parametrize("op", ["Tanh", "Sigmoid", "HardSigmoid", "Clip", "Sign"])
def test_an_overflow_that_an_activation_would_hide_is_reported(device, tmp_path, op):
    between = helper.make_node(op, ["p", "zero", "six"] if op == "Clip" else ["p"], ["r"])
    one_huge = np.ones((4, WIDTH), np.float32)
    one_huge[:, 3] = 1e5
    model = two_products(tmp_path, between, 1e-3, 1)
    assert "at or before first" in run(model, [{"x": one_huge}], tmp_path, device, status=2)[0].stderr


def test_weights_too_small_for_fp16_stay_in_fp32(device, tmp_path):
    model = two_products(tmp_path, helper.make_node("Relu", ["p"], ["r"]), 1e-8, 1e4)
    assert_close(model, ONES, tmp_path, device, 1e-5)


def test_an_output_that_turns_nan_after_the_last_product_is_reported(device, tmp_path):
    """The activations vanish in fp16, and their ratio is 0 / 0."""
    model = chain(tmp_path / "m.onnx", [1e-3, 1e-3, 1e-3, 1], tail=[helper.make_node("Div", ["last", "last"], ["y"])])
    assert_close(model, ONES, tmp_path, device, 1e-6, precision="bf16")
    assert "NaN" in run(model, ONES, tmp_path, device, status=2)[0].stderr


@pytest.mark.parametrize("op", ["Where", "Add"])
def test_infinities_that_the_model_means_are_let_through(device, tmp_path, op):
    hidden = np.arange(WIDTH) % 2 == 0
    weights = {"hidden": hidden, "lowest": np.float32(-np.inf), "mask": np.where(hidden, -np.inf, 0).astype(np.float32)}
    masking = helper.make_node(op, ["hidden", "lowest", "last"] if op == "Where" else ["last", "mask"], ["y"])
    model = chain(tmp_path / "m.onnx", [1, 1], tail=[masking], tail_weights=weights)
    assert np.isneginf(assert_close(model, ONES, tmp_path, device, 2e-3)["y"][:, hidden]).all()
    model = chain(tmp_path / "m.onnx", scales_around(2), tail=[masking], tail_weights=weights)
    run(model, ONES, tmp_path, device, status=2)


def test_fp32_passes_on_what_it_is_given(device, tmp_path):
    sets = [{"x": np.full((4, WIDTH), np.nan, np.float32)}]
    _, [got] = run(chain(tmp_path / "m.onnx", [1, 1]), sets, tmp_path, device, precision="fp32")
    assert np.isnan(got["y"]).all()


def test_bf16_has_the_range_and_fewer_digits(device, tmp_path):
    model = chain(tmp_path / "m.onnx", scales_around(2, lasts=3))
    got = assert_close(model, ONES, tmp_path, device, 2e-2, precision="bf16")
    with pytest.raises(AssertionError):
        assert_same(got, onnxruntime_outputs(onnx.load(model), ONES)[0], 1e-4)


@pytest.mark.parametrize("pattern", ["/layer2/product", "/layer2/*", "*2/relu", "/layer?/product"])
def test_keeping_the_layer_in_fp32_mends_it(device, tmp_path, pattern):
    assert_close(chain(tmp_path / "m.onnx", scales_around(2)), ONES, tmp_path, device, 2e-3, "--keep-fp32", pattern)


def test_only_the_kept_layer_and_its_reader_leave_fp16(tmp_path):
    plan = plan_in_fp16(chain(tmp_path / "m.onnx", scales_around(2)), "--keep-fp32", "/layer2/*")
    weights = dict(re.findall(r"MatMul .* /layer(\d)/product\n.*\n +of c\d+(h?)", plan))
    assert [layer for layer, suffix in weights.items() if suffix != "h"] == ["2", "3"]
    assert len(weights) == 8


@pytest.mark.parametrize(
    ("pattern", "advice"), [("layer2", "as '*layer2*' does"), ("/layer2/prodcut", "did you mean '/layer2/product'")]
)
def test_a_pattern_that_matches_nothing_is_refused(tmp_path, pattern, advice):
    done, _ = run(chain(tmp_path / "m.onnx", [1] * 3), ONES, tmp_path, "reference", "--keep-fp32", pattern, status=2)
    assert advice in done.stderr


def test_an_index_out_of_range_names_its_node_among_fused_ones(device, tmp_path):
    nodes = [
        helper.make_node("Gather", ["x", "i"], ["a"], "/first"),
        helper.make_node("Gather", ["x", "j"], ["b"], "/second"),
        helper.make_node("Add", ["a", "b"], ["y"], "/sum"),
    ]
    inputs = [port("x", [5]), port("i", ["n"], np.int64), port("j", ["n"], np.int64)]
    model = save_model(make_model(nodes, inputs, [port("y", None)]), tmp_path / "m.onnx")
    good, bad = np.zeros(100, np.int64), np.arange(100) // 99 * 7
    for node, i, j in [("/first", bad, good), ("/second", good, bad)]:
        done, _ = run(model, [{"x": np.ones(5, np.float32), "i": i, "j": j}], tmp_path, device, status=2)
        assert f"{node}: the index 7 is out of range for an axis of size 5" in done.stderr
