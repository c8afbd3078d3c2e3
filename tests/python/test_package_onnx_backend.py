"""pliant.onnx_backend, under ONNX's own test runner."""

import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import helper

import pliant.onnx_backend as backend
from harness import TINY_DETECTOR, make_model, port

# One case for each kind of value that crosses the interface. test_onnx_node_tests.py runs all cases.
CASES = "conv_with_strides_padding top_k where_long_example not_2d loop11 cast_FLOAT_to_BFLOAT16 cast_BFLOAT16_to_FLOAT"


def test_onnxs_runner_passes():
    with warnings.catch_warnings(action="ignore"):
        node_tests = onnx.backend.test.BackendTest(backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestSuite(node_tests(f"test_{name}_cpu") for name in CASES.split()).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (7, [], [], [])


def test_inputs_and_outputs_by_position_or_name():
    model, images = onnx.load(TINY_DETECTOR), np.ones((1, 3, 32, 32), np.float32)
    prepared = backend.prepare(model)
    [wanted] = prepared.run([images])
    for outputs in (prepared.run({"images": images}), backend.run_model(model, images)):
        np.testing.assert_array_equal(outputs["scores"], wanted)
    with pytest.raises(ValueError, match="but 2 were given"):
        prepared.run([images, images])


def test_one_node():
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert backend.run_node(node, [np.int32([1, 5]), np.int32(3)])[0].tolist() == [1, 3]


def test_what_it_supports(backends):
    assert [backend.supports_device(name) for name in ("CPU", "CUDA", "TPU")] == [
        True,
        backends["cuda"]["usable"],
        False,
    ]
    assert backend.is_compatible(onnx.load(TINY_DETECTOR))
    assert not backend.is_compatible(make_model([helper.make_node("RandomUniform", [], ["y"])], [], [port("y", [1])]))
