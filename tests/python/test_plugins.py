"""The operators of examples/plugin, through --plugin."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from harness import PROGRAM, assert_same, make_model, pliant, port, run_sets, save_model

LIBRARY = PROGRAM.parents[1] / "lib" / "libpliant_example_plugin.so"
WEIGHTS = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float32) / 4


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["w", "x"], ["mixed"]),
        helper.make_node("Snake", ["mixed"], ["bent"], domain="example", alpha=0.5),
        helper.make_node("Median3", ["bent"], ["smooth"], domain="example", name="median"),
        helper.make_node("MatMul", ["w", "smooth"], ["y"]),
    ]
    graph = make_model(nodes, [port("x", ["n", 16, "width"])], [port("y", None)], {"w": WEIGHTS})
    return save_model(graph, tmp_path / "model.onnx")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("fp16", 5e-3)])
def test_a_subgraph_and_a_kernel_between_products(model, precision, tolerance, device, tmp_path):
    random = np.random.default_rng(1)
    shapes = [(2, 16, 300), (1, 16, 3), (0, 16, 5), (2, 16, 300), (2, 16, 300)]
    sets = [{"x": random.standard_normal(shape, np.float32)} for shape in shapes]
    _, got = run_sets(model, sets, tmp_path, "--plugin", LIBRARY, "--device", device, "--precision", precision)
    for inputs, outputs in zip(sets, got, strict=True):
        mixed = WEIGHTS @ inputs["x"]
        windows = sliding_window_view(mixed + np.sin(mixed / 2) ** 2 * 2, 3, axis=-1)
        assert_same(outputs, {"y": WEIGHTS @ np.sort(windows)[..., 1]}, tolerance)


def test_a_kernels_condition_joins_the_contract(model):
    done = pliant("check", model, "--shape", "x=1x16x2", "--plugin", LIBRARY, "--plugin", LIBRARY, status=1)
    assert "needs three elements in a row" in done.stdout + done.stderr


def test_without_the_plugin_its_operators_are_named(model):
    assert "example::Median3: median" in pliant("inspect", model, status=2).stderr


def test_a_file_that_is_no_plugin_is_refused(model):
    assert "cannot load the plugin" in pliant("inspect", model, "--plugin", model, status=2).stderr
    other = LIBRARY.with_name("libpliant.so")
    assert "does not define pliant_register_operators" in pliant("inspect", model, "--plugin", other, status=2).stderr
