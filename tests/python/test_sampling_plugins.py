"""mmdeploy's and mmcv's operators, against ONNX Runtime's nearest kin or their definition in NumPy."""

import numpy as np
import pytest
from onnx import helper

import library
from harness import assert_same, make_model, noise, onnxruntime_outputs, port, save_model

BINS = {"output_height": 3, "output_width": 2}


def single(name, inputs, domain="", **attributes):
    """A model of one node whose inputs have only free axes."""
    ports = [port(key, [None] * array.ndim, array.dtype) for key, array in inputs.items()]
    model = make_model(
        [helper.make_node(name, list(inputs), ["y"], domain=domain, **attributes)], ports, [port("y", None)]
    )
    if domain:
        model.opset_import.append(helper.make_opsetid(domain, 1))
    return model


def standard(name, inputs, **attributes):
    return onnxruntime_outputs(single(name, inputs, **attributes), [inputs])[0]["y"]


@pytest.fixture
def check(device, tmp_path):
    def compare(wanted, name, inputs, domain="mmdeploy", **attributes):
        path = save_model(single(name, inputs, domain, **attributes), tmp_path / "model.onnx")
        assert_same(library.run(path, [inputs], device)[0], {"y": wanted})

    return compare


def regions(count, largest):
    random = np.random.default_rng(count)
    corners = random.uniform(-4, 60, (count, 2))
    sides = largest ** random.uniform(0.1, 1, (count, 1)) * random.uniform(0.7, 1, (count, 2))
    return np.hstack([random.integers(0, 2, (count, 1)), corners, corners + sides]).astype(np.float32)


def roi_align(features, rois, aligned, **attributes):
    inputs = {"x": features, "boxes": rois[:, 1:].copy(), "pictures": rois[:, 0].astype(np.int64)}
    mode = "half_pixel" if aligned else "output_half_pixel"
    return standard("RoiAlign", inputs, coordinate_transformation_mode=mode, **{**BINS, **attributes})


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("aligned", [0, 1])
def test_roi_align(check, aligned, samples):
    inputs = {"x": noise(2, 5, 20, 24), "rois": regions(9, 50)}
    options = {"spatial_scale": 0.25, "sampling_ratio": samples}
    wanted = roi_align(*inputs.values(), aligned, **options)
    check(wanted, "MMCVRoiAlign", inputs, "mmcv", mode="avg", aligned=aligned, **BINS, **options)


@pytest.mark.parametrize("samples", [2, 5])
def test_roi_align_takes_the_largest_whole_sample(check, samples):
    inputs = {"x": noise(2, 5, 20, 24), "rois": regions(9, 50)}
    finer = {name: count * samples for name, count in BINS.items()}
    each = roi_align(*inputs.values(), 1, spatial_scale=0.25, sampling_ratio=1, **finer)
    wanted = each.reshape(9, 5, 3, samples, 2, samples).max(axis=(3, 5))
    check(wanted, "MMCVRoiAlign", inputs, "mmcv", mode="max", spatial_scale=0.25, sampling_ratio=samples, **BINS)


@pytest.mark.parametrize(("samples", "factor", "aligned"), [(0, -1.0, 1), (2, 1.5, 0)])
def test_multi_level_roi_align(check, samples, factor, aligned):
    strides, rois = [2.0, 4.0, 8.0], regions(40, 120)
    maps = {f"level{k}": noise(2, 6, 48 >> k, 56 >> k) for k in range(3)}
    sides = rois[:, 3:] - rois[:, 1:3]
    levels = np.clip(np.floor(np.log2(np.sqrt(sides.prod(axis=1)) / 8 + 1e-6)), 0, 2).astype(int)
    assert set(levels) == {0, 1, 2}
    centres, sides = rois[:, 1:3] + sides / 2, (sides + 1) * factor - 1 if factor > 0 else sides
    grown = np.hstack([rois[:, :1], centres - sides / 2, centres + sides / 2])
    by_level = [
        roi_align(features, grown, aligned, spatial_scale=1 / stride, sampling_ratio=samples)
        for features, stride in zip(maps.values(), strides, strict=True)
    ]
    options = {"featmap_strides": strides, "finest_scale": 8, "roi_scale_factor": factor, "pool_mode": 1, **BINS}
    wanted = np.stack(by_level)[levels, np.arange(len(rois))]
    check(wanted, "MMCVMultiLevelRoiAlign", {"rois": rois, **maps}, aligned=aligned, sampling_ratio=samples, **options)


@pytest.mark.parametrize(
    ("domain", "blend", "outside", "corners"), [("mmdeploy", 0, 0, 0), ("mmcv", 1, 1, 1), ("mmcv", 0, 2, 0)]
)
def test_grid_sampler(check, domain, blend, outside, corners):
    inputs = {"x": noise(2, 3, 7, 9), "grid": noise(2, 4, 5, 2)}
    modes = {"mode": ["bilinear", "nearest"][blend], "padding_mode": ["zeros", "border", "reflection"][outside]}
    wanted = standard("GridSample", inputs, align_corners=corners, **modes)
    check(wanted, "grid_sampler", inputs, domain, interpolation_mode=blend, padding_mode=outside, align_corners=corners)


def test_gather_topk(check):
    data, index = noise(2, 9, 4), np.int32([[8, 0, 3], [1, 1, 7]])
    check(data[np.arange(2)[:, None], index], "GatherTopk", {"data": data, "index": index})


def test_grid_priors(check):
    anchors = noise(3, 4)
    wanted = np.vstack([anchors + np.float32([x * 16, y * 8] * 2) for y in range(5) for x in range(7)])
    check(wanted, "GridPriorsTRT", {"anchors": anchors, "h": noise(5), "w": noise(7)}, stride_h=8, stride_w=16)
