"""Sizes known only at run time, control flow and sequences, against ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import library
from harness import ROOT, assert_same, onnxruntime_outputs, pliant, pliant_json, run_sets, save_model
from staged_cases import CASES, case, normal, padded, real, rows, whole

FOLDERS = {"own": ROOT / "tests" / "cases"}
if "PLIANT_CASES" in os.environ:  # a folder of more cases
    FOLDERS["more"] = Path(os.environ["PLIANT_CASES"])


def saved(given, folder):
    return save_model(given.model(), folder / "model.onnx")


def shape_flags(inputs):
    return [f"--shape={name}={'x'.join(map(str, array.shape)) or 'scalar'}" for name, array in inputs.items()]


@pytest.mark.parametrize("name", CASES)
def test_one_engine_matches_onnxruntime(name, device, tmp_path):
    given = CASES[name]
    got = library.run(saved(given, tmp_path), given.input_sets, device)
    for actual, expected in zip(got, onnxruntime_outputs(given.model(), given.input_sets), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("name", CASES)
def test_the_sizes_that_check_gives_are_those_of_a_run(name, tmp_path):
    given = CASES[name]
    path = saved(given, tmp_path)
    pliant("inspect", path)
    declared = {port.name: port.type.tensor_type.HasField("shape") for port in given.model().graph.output}
    for inputs, outputs in zip(given.input_sets, onnxruntime_outputs(given.model(), given.input_sets), strict=True):
        verdict = pliant_json("check", path, *shape_flags(inputs))
        for output, claimed in verdict["outputs"].items():
            shape = outputs[output].shape
            if None in claimed:
                assert verdict["runtime_checks"]
            if declared[output]:
                assert [
                    size if claim is not None else None for size, claim in zip(shape, claimed, strict=True)
                ] == claimed


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("slice", {"y": [None, 3]}),
        ("resize", {"y": [1, 2, None, None]}),
        ("unique", {"y": [None], "first": [None], "back": [40], "counts": [None]}),
        ("while_loop", {"y": [2, 3], "count": [], "peaks": [None]}),
        ("loop_that_grows", {"y": [None, 3]}),
        ("scan", {"last": [3], "y": [4, 3], "back": [3, 4]}),
        ("split_to_sequence", {"y": [3, 4], "tail": [2, 3], "wide": [4, 2]}),
    ],
)
def test_check_leaves_open_only_what_it_must(name, wanted, tmp_path):
    given = CASES[name]
    assert pliant_json("check", saved(given, tmp_path), *shape_flags(given.input_sets[0]))["outputs"] == wanted


@pytest.mark.parametrize("name", ["one_cut_after_another", "loop_with_a_cut_and_an_if_inside", "scan"])
def test_an_engine_file_runs_as_its_model_does(name, tmp_path):
    given = CASES[name]
    pliant("build", saved(given, tmp_path), "-o", tmp_path / "model.pliant")
    _, got = run_sets(tmp_path / "model.pliant", given.input_sets, tmp_path, "--precision", "fp32")
    for actual, expected in zip(got, onnxruntime_outputs(given.model(), given.input_sets), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("name", CASES)
def test_an_export_gives_the_same_results(name, tmp_path):
    given = CASES[name]
    command = ["export", saved(given, tmp_path), "-o", tmp_path / "exported.onnx"]
    if name in ("optional", "loop_over_sequences"):
        assert "cannot write the type" in pliant(*command, status=2).stderr
        return
    pliant(*command)
    got = onnxruntime_outputs(onnx.load(tmp_path / "exported.onnx"), given.input_sets)
    for actual, expected in zip(got, onnxruntime_outputs(given.model(), given.input_sets), strict=True):
        assert_same(actual, expected)


def test_fp16(device, tmp_path):
    given = CASES["weights_after_a_cut"]
    got = library.run(saved(given, tmp_path), given.input_sets, device, "fp16")
    for actual, expected in zip(got, onnxruntime_outputs(given.model(), given.input_sets), strict=True):
        assert_same(actual, expected, 1e-2)


@pytest.mark.parametrize(
    ("name", "later"),
    [
        ("weights_after_a_cut", [{"x": normal(n, 8), "scores": normal(n)} for n in (1, 2, 3, 40, 300)]),
        ("loop_that_grows", [{"x": normal(2, 3), "trips": whole(n)} for n in (9, 50)]),
        ("scan", [{"h": normal(3), "x": normal(n, 3), "z": normal(3, n)} for n in (1, 50)]),
    ],
)
def test_a_new_count_compiles_nothing(name, later, tmp_path):
    given = CASES[name]

    def compilations(input_sets):
        done, _ = run_sets(saved(given, tmp_path), input_sets, tmp_path, "-v")
        return done.stderr.count("compiling a stage")

    warm_up = given.input_sets[:2]
    assert 1 < compilations(warm_up) == compilations(warm_up + later)


def test_the_inputs_are_judged_before_anything_runs(tmp_path):
    path = saved(CASES["scan"], tmp_path)
    done, _ = run_sets(path, [{"h": normal(3), "x": normal(4, 3), "z": normal(3, 5)}], tmp_path, status=1)
    assert "equally long, and they are 4 and 5" in done.stderr
    assert "nearest" in done.stderr


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            case(CASES["reshape_to_any_rank"].text, {"x": normal(24), "shape": whole([5, 5])}),
            ["Reshape", "equal counts of elements", "24 and 25"],
        ),
        (
            case(CASES["top_k"].text, {"x": normal(10), "numbers": padded(11)}),
            ["TopK", "10 is less than 11"],
        ),
        (
            case(
                """(float[n, 3] x) => (float[?, ?, 3] y) {
                y = Loop(three, ) <body = b(int64 i, bool on) => (bool still, float[?, 3] part) {
                    still = Identity(on)
                    end = Unsqueeze(i, at0)
                    part = Slice(x, at0, end) }> }""",
                *rows(4),
                three=whole(3),
            ),
            ["Loop", "0x3 and 1x3"],
        ),
    ],
)
def test_a_run_says_which_condition_its_data_broke(given, words, device, tmp_path):
    with pytest.raises(library.PliantError) as raised:
        library.run(saved(given, tmp_path), given.input_sets, device)
    assert raised.value.status == library.REFUSED
    for word in ["only a run could tell", *words]:
        assert word in str(raised.value)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (case("(float[n, 3] x) => (seq(float[1, 3]) y) { y = SplitToSequence(x) }", *rows(2)), ["sequence"]),
        (
            case(
                """(float[n, t] x, int64[n] lengths) => (float[n, t] y) {
                y = Scan(lengths, x) <num_scan_inputs = 1, body = b(float a) => (float p) { p = Neg(a) }> }""",
                {"x": normal(1, 2), "lengths": whole([1])},
                opset=8,
            ),
            ["Scan", "sequence_lens"],
        ),
        (
            case(
                """(float[n, 3] x) => (float[n, 3] y) {
                y = Loop(one, , x) <body = b(int64 i, bool on) => (bool still) { still = Identity(on) }> }""",
                *rows(2),
            ),
            ["Loop", "must have 3 inputs, not 2"],
        ),
        (
            case(
                """(float[n, 3] x) => (int64[2, ?] y) {
                parts = SequenceConstruct(x, x)
                found = SequenceMap(parts) <body = b(float[n, 3] part) => (int64[2, ?] p) { p = NonZero(part) }>
                y = ConcatFromSequence<axis = 1>(found) }""",
                *rows(2),
            ),
            ["does not support", "inside", "SequenceMap"],
        ),
        (
            case("(float[n, 3] x) => (float[n, 3] y) { s = SequenceConstruct(x) y = Relu(s) }", *rows(2)),
            ["Relu", "is a sequence, where a tensor is needed"],
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name(given, words, tmp_path):
    done, _ = run_sets(saved(given, tmp_path), given.input_sets, tmp_path, status=2)
    for word in words:
        assert word in done.stderr


@pytest.mark.parametrize("folder", FOLDERS.values(), ids=FOLDERS)
def test_data_dependent_cases(folder, device, tmp_path):
    described = {path: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    cases = {path.with_suffix(".onnx"): facts for path, facts in described.items() if facts["kind"] == "data-dependent"}
    assert cases
    for path, facts in cases.items():
        valid = []
        for probe in facts["probes"]:
            inputs = {name: normal(*shape) for name, shape in probe["shapes"].items()}
            inputs |= {name: real(values).reshape(inputs[name].shape) for name, values in probe["values"].items()}
            inputs = {name: array.astype(np.dtype(facts["inputs"][name]["dtype"])) for name, array in inputs.items()}
            if probe["ok"]:
                valid.append(inputs)
            else:
                with pytest.raises(library.PliantError, match=r"does not fit|do not fit|out of range"):
                    library.run(path, [inputs], device)
        assert pliant_json("check", path, *shape_flags(valid[0]))["runtime_checks"]
        got = library.run(path, valid, device)
        for actual, expected in zip(got, onnxruntime_outputs(onnx.load(path), valid), strict=True):
            assert_same(actual, expected)
