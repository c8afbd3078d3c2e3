"""The plugin execution provider inside the real ONNX Runtime, against ONNX Runtime's own kernels."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper

import staged_cases
from harness import PROGRAM, TINY_DETECTOR, assert_same, make_model, onnxruntime_outputs, port
from operators.notation import build
from pliant.ort import add_provider, register_provider
from staged_cases import case, normal
from test_operators import FAMILIES, named_cases

NAME = "PliantExecutionProvider"
LIBRARY = PROGRAM.parents[1] / "lib" / "libpliant_onnxruntime.so"

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="the provider was not built: no ONNX Runtime headers")


@pytest.fixture(scope="module")
def ort():
    import onnxruntime

    return onnxruntime


def open_session(ort, model, log_level=3, **provider_options):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = log_level
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    add_provider(options, **{"precision": "fp32", **provider_options})
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, options, enable_fallback=False)


def assigned(session, provider):
    """The operators of each group that ONNX Runtime says the provider has."""
    parts = session.get_provider_graph_assignment_info()
    return [sorted(node.op_type for node in part.get_nodes()) for part in parts if part.ep_name == provider]


def left_over(session):
    return sorted(op for part in assigned(session, "CPUExecutionProvider") for op in part)


def outputs_of(session, inputs):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def checked_session(ort, model, input_sets, **options):
    session = open_session(ort, model, **options)
    for inputs, wanted in zip(input_sets, onnxruntime_outputs(model, input_sets), strict=True):
        assert_same(outputs_of(session, inputs), wanted)
    return session


def checked_text(ort, text, *input_sets, options=None, **weights):
    model = case(text, **weights).model()
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return checked_session(ort, model, input_sets, **(options or {}))


def pictures(*shapes):
    return [{"images": normal(*shape)} for shape in shapes]


def test_it_takes_a_whole_model_at_every_shape(ort, device):
    sets = pictures((1, 3, 64, 96), (2, 3, 32, 57), (1, 3, 64, 96))
    session = checked_session(ort, onnx.load(TINY_DETECTOR), sets, device=device)
    assert (len(assigned(session, NAME)), left_over(session)) == (1, [])


def test_it_can_be_named_among_the_providers(ort):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(TINY_DETECTOR, options, providers=[(register_provider(), {"precision": "fp32"})])
    [inputs] = pictures((1, 3, 64, 96))
    assert session.get_providers()[0] == NAME
    assert_same(outputs_of(session, inputs), onnxruntime_outputs(onnx.load(TINY_DETECTOR), [inputs])[0])


@pytest.mark.full
def test_anylabelings_calls_on_sam(ort, tmp_path):
    from anylabeling_sam import segment
    from seeded_sam import export_pair, seeded_sam

    sessions = []

    def with_provider(path, providers):
        sessions.append(open_session(ort, path))
        return sessions[-1]

    def outputs(make_session):
        runtime = SimpleNamespace(
            get_available_providers=lambda: ["CPUExecutionProvider"], InferenceSession=make_session
        )
        return dict(zip(["masks", "scores", "logits"], segment(*files, runtime), strict=True))

    files = export_pair(seeded_sam(192, [16] * 3), tmp_path)
    assert_same(outputs(with_provider), outputs(ort.InferenceSession), tolerance=1e-4)
    assert [(len(assigned(session, NAME)), left_over(session)) for session in sessions] == [(1, [])] * 2


def test_a_refusal_has_the_contracts_words_and_the_session_lives(ort):
    session = open_session(ort, TINY_DETECTOR)
    bad, good = pictures((1, 3, 64, 72), (1, 3, 64, 64))
    with pytest.raises(Exception, match=r"(?s)INVALID_ARGUMENT.*width 72 does not fit.*/neck/Concat.*64, 89"):
        session.run(None, bad)
    assert_same(outputs_of(session, good), onnxruntime_outputs(onnx.load(TINY_DETECTOR), [good])[0])


@pytest.mark.parametrize("each", list(named_cases(FAMILIES))[::7])
def test_operators_keep_their_attributes(ort, each):
    model, input_sets = build(each)
    assert left_over(checked_session(ort, model, input_sets)) == []


@pytest.mark.parametrize("name", staged_cases.CASES)
def test_control_flow_and_sizes_that_data_sets(ort, name):
    each = staged_cases.CASES[name]
    assert len(assigned(checked_session(ort, each.model(), each.input_sets), NAME)) == 1


def test_a_missing_operator_stays_with_onnxruntime(ort, capfd):
    text = """(float[n, 3, 3] x) => (float[n, 3, 3] y, float[n, 3, 3] z) {
        a = Add(x, shift)  b = com.microsoft.Inverse(a)  c = Tanh(a)  y = Mul(b, c)  z = Sigmoid(x) }"""
    sets = [{"x": normal(n, 3, 3)} for n in (1, 4)]
    session = checked_text(ort, text, *sets, options={"log_level": 1}, shift=9 * np.eye(3, dtype=np.float32))
    assert (assigned(session, NAME), left_over(session)) == ([["Add", "Sigmoid", "Tanh"], ["Mul"]], ["Inverse"])
    log = capfd.readouterr().err
    assert "pliant does not support com.microsoft::Inverse" in log
    assert "pliant takes 4 of 5 nodes, in 2 groups" in log


def test_a_use_of_an_operator_that_pliant_lacks_stays(ort):
    text = "(float[n, 2, 3, 3, 3, 3] x) => (float[n, 1, 2, 2, 2, 2] y) { a = Neg(x)  b = Conv(a, w)  y = Abs(b) }"
    session = checked_text(ort, text, {"x": normal(2, 2, 3, 3, 3, 3)}, w=normal(1, 2, 2, 2, 2, 2))
    assert (assigned(session, NAME), left_over(session)) == ([["Neg"], ["Abs"]], ["Conv"])


def test_strings_stay(ort):
    text = "(float[n] x, string[n] words) => (float[n] y) { a = Cast<to = 1>(words)  y = Add(a, x) }"
    session = checked_text(ort, text, {"x": normal(2), "words": np.array(["1.5", "-2"], object)})
    assert (assigned(session, NAME), left_over(session)) == ([["Add"]], ["Cast"])


def test_a_sequence_never_crosses_over(ort):
    text = """(seq(float[n]) list, float[n] x) => (float[n] y) { a = SequenceAt(list, one)  y = Add(a, x) }"""
    session = checked_text(ort, text, {"list": [normal(3), normal(3)], "x": normal(3)})
    assert (assigned(session, NAME), left_over(session)) == ([["Add"]], ["SequenceAt"])


def test_a_rank_that_only_a_run_gives(ort):
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["a"]), helper.make_node("Softmax", ["a"], ["y"])]
    model = make_model(nodes, [port("x", [12]), port("shape", ["rank"], np.int64)], [port("y", None)])
    sets = [{"x": normal(12), "shape": np.array(shape)} for shape in ([12], [3, 4], [2, 2, 3], [4, 3])]
    session = checked_session(ort, model, sets, exclude_ops=" Reshape, Gelu")
    assert (assigned(session, NAME), left_over(session)) == ([["Softmax"]], ["Reshape"])


def test_a_stale_annotation_at_the_edge_does_no_harm(ort):
    nodes = [helper.make_node("Tanh", ["x"], ["a"]), helper.make_node("ReduceMax", ["a"], ["y"])]
    model = make_model(nodes, [port("x", ["n", 3])], [port("y", None)])
    model.graph.value_info.append(port("a", [1, 3]))
    session = checked_session(ort, model, [{"x": normal(n, 3)} for n in (1, 5)], exclude_ops="Tanh")
    assert assigned(session, NAME) == [["ReduceMax"]]


def test_a_weight_that_is_also_an_input_can_be_replaced(ort):
    nodes = [helper.make_node("Mul", ["x", "w"], ["y"])]
    model = make_model(nodes, [port("x", [3]), port("w", [3])], [port("y", None)], {"w": normal(3)})
    session = checked_session(ort, model, [{"x": normal(3)}, {"x": normal(3), "w": normal(3)}])
    assert left_over(session) == []


def test_weights_in_a_second_file(ort, tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(onnx.load(TINY_DETECTOR), path, save_as_external_data=True, size_threshold=256)
    session = open_session(ort, path)
    [inputs] = pictures((1, 3, 64, 64))
    assert_same(outputs_of(session, inputs), onnxruntime_outputs(onnx.load(TINY_DETECTOR), [inputs])[0])
    assert left_over(session) == []


def test_threads_share_a_session(ort):
    session = open_session(ort, TINY_DETECTOR, threads=1, allow_non_finite=False)
    sets = pictures(*[(1 + n % 2, 3, 32 + 32 * (n % 3), 64) for n in range(24)])
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda inputs: outputs_of(session, inputs), sets))
    for actual, wanted in zip(got, onnxruntime_outputs(onnx.load(TINY_DETECTOR), sets), strict=True):
        assert_same(actual, wanted)


def test_precision_options_reach_the_engine(ort):
    [inputs] = pictures((1, 3, 64, 64))
    [wanted] = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [inputs])
    rounded = outputs_of(open_session(ort, TINY_DETECTOR, precision="FP16"), inputs)
    assert_same(rounded, wanted, 1e-2)
    with pytest.raises(AssertionError):
        assert_same(rounded, wanted)
    assert_same(outputs_of(open_session(ort, TINY_DETECTOR, precision="fp16", keep_fp32=["none", "*"]), inputs), wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"presicion": "fp16"}, "did you mean 'precision'"),
        ({"precision": "half"}, "precision cannot be 'half'"),
        ({"threads": "two"}, "threads must be a whole number"),
        ({"allow_non_finite": "perhaps"}, "must be true or false"),
        ({"device": "tpu"}, "there is no device 'tpu'"),
    ],
)
def test_a_wrong_option(ort, options, message):
    with pytest.raises(Exception, match=message):
        open_session(ort, TINY_DETECTOR, **options)
