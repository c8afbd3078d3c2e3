"""Nearest-neighbour Resize picks ONNX Runtime's pixel wherever a position lies halfway between two."""

import numpy as np
import pytest
from onnx.helper import make_node

from harness import make_model, onnxruntime_outputs, port, run_sets, save_model

LENGTHS = range(2, 41)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_ties_fall_as_in_onnxruntime(device, tmp_path, rounding, coordinates):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    sizes = range(2, 21, 2)
    nodes = [make_node("Resize", ["x", "", "", f"size{size}"], [f"y{size}"], **attributes) for size in sizes]
    weights = {f"size{size}": np.array([size]) for size in sizes}
    model = make_model(nodes, [port("x", ["length"])], [port(f"y{size}", None) for size in sizes], weights)
    sets = [{"x": np.arange(length, dtype=np.float32)} for length in LENGTHS]
    _, results = run_sets(save_model(model, tmp_path / "m.onnx"), sets, tmp_path, "--device", device)
    for got, wanted in zip(results, onnxruntime_outputs(model, sets), strict=True):
        assert {name: y.tolist() for name, y in got.items()} == {name: y.tolist() for name, y in wanted.items()}
