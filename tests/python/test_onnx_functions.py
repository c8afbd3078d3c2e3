"""Functions that a model defines for itself are read in place of their calls."""

import numpy as np
import onnx.parser

from harness import assert_same, onnxruntime_outputs, pliant, run_sets, save_model

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>\n'


def model_of(graph, *functions):
    return onnx.parser.parse_model(HEADER + graph + "".join(FUNCTION + function for function in functions))


def agrees(model, device, folder):
    inputs = [{"x": np.random.default_rng(rows).standard_normal((rows, 3), np.float32)} for rows in (1, 5)]
    _, got = run_sets(save_model(model, folder / "model.onnx"), inputs, folder, "--device", device)
    for actual, expected in zip(got, onnxruntime_outputs(model, inputs), strict=True):
        assert_same(actual, expected)


def test_nested_calls_with_attributes_and_names_that_clash(device, tmp_path):
    model = model_of(
        """main (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) {
            t = local.Twice <slope = 0.5> (x)
            y = local.Twice (t)
            z = local.Leak (x)
        }""",
        """Twice <slope: float = 0.25> (t) => (x) {
            y = local.Leak <alpha: float = @slope> (t)
            x = local.Leak <alpha: float = @slope> (y)
        }""",
        """Leak <alpha> (x) => (y) {
            one = Constant <value_float = 1.0> ()
            t = Sub (x, one)
            y = LeakyRelu <alpha: float = @alpha> (t)
        }""",
    )
    agrees(model, device, tmp_path)


def test_an_absent_input_and_a_branch_inside(device, tmp_path):
    model = model_of(
        """main (float[n, 3] x) => (float[n, 3] y) <float low = {-0.5}> { y, unused = local.Bound (x, low) }""",
        """Bound (v, least, most) => (bounded, count) {
            count = Size (v)
            few = Constant <value_int = 4> ()
            is_small = Less (count, few)
            bounded = If (is_small) <
                then_branch = small () => (float[n, 3] a) { a = Neg (v) },
                else_branch = large () => (float[n, 3] b) { b = Clip (v, least, most) }>
        }""",
    )
    agrees(model, device, tmp_path)


def test_a_refusal_names_the_call(tmp_path):
    model = model_of(
        "main (float[n, m] x) => (float[n, 3] y) { y = local.Shift (x) }",
        "Shift (v) => (w) { c = Constant <value_floats = [1.0, 2.0, 3.0]> ()\n w = Add (v, c) }",
    )
    model.graph.node[0].name, model.functions[0].node[1].name = "/head", "add"
    done = pliant("check", save_model(model, tmp_path / "model.onnx"), "--shape", "2x5", status=1)
    assert "/head/add" in done.stdout + done.stderr


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = model_of(
        "main (float[n, 3] x) => (float[n, 3] y) { y = local.Again (x) }", "Again (v) => (w) { w = local.Again (v) }"
    )
    message = pliant("inspect", save_model(model, tmp_path / "model.onnx"), status=2).stderr
    assert "nested more than 32 deep, at Again" in message
