"""Which requests `pliant serve` joins, and that each still gets ONNX Runtime's answer to it alone."""

import json

import numpy as np
import onnx
import pytest

from harness import ROOT, TINY_DETECTOR
from serving import Server, add_model, assert_all_right, look_up, normal, parsed

# No batch starts until it has six rows, so one that does start was joined or cannot be.
SIX_ROWS = "dynamic_batching { preferred_batch_size: [6] max_queue_delay_microseconds: 20000000 }"
MODELS = {
    "tiny": onnx.load(TINY_DETECTOR),
    "look_up": look_up(),
    "inner": parsed("(float[2, n, 3] x) => (float[3, 2, n] y) { r = Relu(x) y = Transpose<perm = [2, 0, 1]>(r) }"),
    "shared": parsed("(float[n, 3] x, float[3] bias) => (float[n, 3] y) { y = Add(x, bias) }"),
    "pair": parsed("(float[n, 3] a, float[m, 3] b) => (float[k, 3] y) { y = Add(a, b) }"),
    "mixing": parsed("(float[n, 3] x) => (float[n, 3] y) { y = Softmax<axis = 0>(x) }"),
    "doubling": parsed("(float[n, 3] x) => (float[m, 3] y) { y = Concat<axis = 0>(x, x) }"),
    "summing": parsed("(float[n, 3] x) => (float[n, 3] y, float[1, 1] all) { y = Relu(x) all = ReduceSum(x) }"),
    "branching": parsed(
        """(float[n, w] x) => (float[n, w] y) {
          shape = Shape(x) width = Gather(shape, one) is_narrow = Equal(width, three)
          y = If(is_narrow) <then_branch = a () => (float[n, w] mixed) { mixed = Softmax<axis = 0>(x) },
                             else_branch = b () => (float[n, w] kept) { kept = Relu(x) }>
        }""",
        one=1,
        three=3,
    ),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("batching")
    for name, model in MODELS.items():
        add_model(repository, name, model, SIX_ROWS)
    add_model(repository, "busy", MODELS["tiny"], "instance_group [{ count: 3 kind: KIND_CPU }]")
    add_model(repository, "unasked", MODELS["tiny"], "max_batch_size: 8")
    with Server("--model-repository", repository) as running:
        yield running


def batch_sizes(server, name, sets):
    """Sends the sets at once and checks the answers. Gives the rows of each run."""

    def runs():
        return {each["batch_size"]: each["compute_infer"]["count"] for each in server.statistics(name)["batch_stats"]}

    before = runs()
    assert_all_right(MODELS[name], sets, server.infer_at_once(name, sets))
    return [rows for rows, count in runs().items() for _ in range(count - before.get(rows, 0))]


def test_requests_are_joined_by_shape(server):
    sets = [{"images": normal(rows, 3, 32, width)} for rows in (1, 2, 3) for width in (32, 64)]
    assert batch_sizes(server, "tiny", sets) == [6, 6]


def test_rows_may_lie_on_any_axis(server):
    assert batch_sizes(server, "inner", [{"x": normal(2, rows, 3)} for rows in (1, 2, 3)]) == [6]


def test_an_input_without_rows_must_be_the_same(server):
    sets = [{"x": normal(rows, 3), "bias": normal(3, seed=seed)} for rows in (2, 4) for seed in (0, 1)]
    assert batch_sizes(server, "shared", sets) == [6, 6]


def test_a_request_that_broadcasts_its_rows_runs_alone(server):
    sets = [{"a": normal(a, 3), "b": normal(b, 3, seed=1)} for a, b in [(2, 2), (2, 1), (1, 3), (4, 4)]]
    assert batch_sizes(server, "pair", sets) == [1, 2, 6]


@pytest.mark.parametrize("name", ["mixing", "doubling", "summing", "branching"])
def test_rows_that_mix_are_never_joined(server, name):
    assert len(batch_sizes(server, name, [{"x": normal(2, 3, seed=seed)} for seed in range(3)])) == 3


def test_the_log_says_that_batching_is_off(server):
    assert "mixing: each request will run by itself" in server.log()


def test_a_config_that_states_shapes_must_ask_for_batching(server):
    assert "dynamic_batching" not in server.get("/v2/models/unasked/config").json()


def test_one_requests_fault_fails_no_other(server):
    sets = [{"at": np.full((2, 2), index)} for index in (3, 10, 7)]
    replies = server.infer_at_once("look_up", sets)
    assert "Gather" in replies[1].error()
    assert_all_right(MODELS["look_up"], sets[::2], replies[::2])


def test_several_instances_under_mixed_shapes(server):
    assert server.get("/v2/models/busy/config").json()["instance_group"][0]["count"] == 3
    sets = [{"images": normal(1 + n % 2, 3, 32, (32, 64, 72)[n % 3], seed=n)} for n in range(64)]
    replies = server.infer_at_once("busy", sets)
    assert all("width 72 does not fit" in reply.error() for reply in replies[2::3])
    del sets[2::3], replies[2::3]
    assert_all_right(MODELS["tiny"], sets, replies)


def test_instances_on_several_devices():
    with Server(TINY_DETECTOR, "--device", "cpu,reference", "--instances", 2) as server:
        assert "2 instances on cpu in fp32, 2 instances on reference in fp32" in server.log()
        sets = [{"images": normal(1, 3, 32, 32, seed=seed)} for seed in range(16)]
        assert_all_right(MODELS["tiny"], sets, server.infer_at_once("tiny_detector", sets))


def test_every_shape_case_gives_its_own_answers_under_load():
    def inputs_for(case, probe, seed):
        dtypes = {name: port["dtype"] for name, port in case["inputs"].items()}
        inputs = {name: normal(*shape, seed=seed) for name, shape in probe["shapes"].items()} | probe.get("values", {})
        return {name: np.array(x, dtypes[name]).reshape(probe["shapes"][name]) for name, x in inputs.items()}

    cases = {path.with_suffix(".onnx"): json.loads(path.read_text()) for path in (ROOT / "tests/cases").glob("*.json")}
    cases = {path: case for path, case in sorted(cases.items()) if case["kind"] != "precision"}
    with Server(*cases, "--max-queue-delay", 20) as server:
        for path, case in cases.items():
            probes = [probe for probe in case["probes"] if probe["ok"]][:3]
            sets = [inputs_for(case, probe, seed) for probe in probes for seed in range(3)]
            assert_all_right(onnx.load(path), sets, server.infer_at_once(path.stem, sets))
        counts = [server.statistics(path.stem) for path in cases]
    assert any(each["execution_count"] < each["inference_stats"]["success"]["count"] for each in counts)
