"""Every operator against ONNX Runtime, with free axes, at three sizes on one engine."""

import re
from collections import Counter

import onnx
import pytest

import library
import staged_cases
from harness import ROOT, assert_same, onnxruntime_outputs, port, save_model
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


def test_every_operator_has_a_case():
    sources = "".join(path.read_text() for path in (ROOT / "src" / "ops").rglob("*.cpp"))
    defined = {name for name in re.findall(r'"(\w+)"', sources) if onnx.defs.has(name)}
    tested = {inner.name for family in FAMILIES for case in family.CASES for inner in ops_in(case)}
    tested |= {word for case in staged_cases.CASES.values() for word in re.findall(r"= (\w+)[(<]", case.text)}
    assert len(defined) > 100
    assert defined - tested - {"CausalConvWithState", "LinearAttention"} == set()  # See the node tests.
