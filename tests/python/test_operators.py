"""Every operator against ONNX Runtime, with free axes, at three sizes on one engine."""

import re
import subprocess
import sys
from collections import Counter

import pytest

import library
import staged_cases
from harness import PROGRAM, ROOT, assert_same, onnxruntime_outputs, pliant_json, port, save_model
from operators import attention, blocks, elementwise, movement, quantised, reductions, routines, sampling, spatial
from operators.notation import build, ops_in

FAMILIES = (elementwise, movement, reductions, routines, spatial, sampling, attention, quantised, blocks)


def named_cases(families):
    for family in families:
        seen = Counter()
        for case in family.CASES:
            seen[case.name] += 1
            yield pytest.param(case, id=f"{family.__name__.split('.')[-1]}.{case.name}.{seen[case.name]}")


def compare(case, folder, tolerance, device, precision):
    model, input_sets = build(case)
    wanted = onnxruntime_outputs(model, input_sets)
    for output in model.graph.output:
        output.CopyFrom(port(output.name, None, wanted[0][output.name].dtype))
    got = library.run(save_model(model, folder / "model.onnx"), input_sets, device, precision)
    for actual, expected in zip(got, wanted, strict=True):
        assert_same(actual, expected, tolerance)


@pytest.mark.parametrize("case", list(named_cases(FAMILIES)))
def test_fp32(case, device, tmp_path):
    compare(case, tmp_path, 2e-5, device, "fp32")


@pytest.mark.parametrize("case", list(named_cases([blocks])))
def test_fp16(case, device, tmp_path):
    compare(case, tmp_path, 1e-2, device, "fp16")


@pytest.mark.parametrize("case", attention.FUSED + sampling.DEFORMED)
def test_fp16_of_larger_operators(case, device, tmp_path):
    compare(case, tmp_path, 1e-2, device, "fp16")


@pytest.mark.parametrize("case", quantised.EXACT)
def test_integers_stay_exact_in_fp16(case, device, tmp_path):
    compare(case, tmp_path, 0, device, "fp16")


# These have cases only among ONNX's node tests.
IN_THE_NODE_TESTS = "ArrayFeatureExtractor Binarizer CausalConvWithState FlexAttention LinearAttention TfIdfVectorizer"


def test_every_operator_has_a_case():
    defined = {name.rpartition("::")[2] for name in pliant_json("operators")["operators"]}
    tested = {inner.name for family in FAMILIES for case in family.CASES for inner in ops_in(case)}
    tested |= {word for case in staged_cases.CASES.values() for word in re.findall(r"= (\w+)[(<]", case.text)}
    for name in ("nms_plugins", "sampling_plugins", "quantised_models", "operators_by_definition"):
        tested |= set(re.findall(r"\w+", (ROOT / "tests" / "python" / f"test_{name}.py").read_text()))
    assert len(defined) > 190
    assert defined - tested - {"Constant", *IN_THE_NODE_TESTS.split()} == set()


def test_the_page_lists_the_registry():
    command = [sys.executable, ROOT / "scripts" / "list_operators.py", PROGRAM, "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
