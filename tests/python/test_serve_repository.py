"""Triton repositories in `pliant serve`: configs, versions, and loading while it runs."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from harness import TINY_DETECTOR, assert_same, pliant, save_model
from serving import FREE_PORTS, Server, add_model, assert_all_right, look_up, normal, parsed, scaling, wait_until

TINY = onnx.load(TINY_DETECTOR)
ONES = {"x": np.ones((1, 3), np.float32)}
FIXED = """# As Triton's documents write one.
name: "fixed"
platform: "onnxruntime_onnx"
max_batch_size : 4
input [
  {
    name: "images"
    data_type: TYPE_FP32
    format: FORMAT_NCHW
    dims: [ 3, 64, -1 ]
  }
]
output { name: "scores", data_type: TYPE_FP32, dims: 4, dims: 8, dims: -1 }
dynamic_batching { max_queue_delay_microseconds: 100 default_queue_policy: { max_queue_size: 7 } }
optimization { execution_accelerators { gpu_execution_accelerator: [{ name: "tensorrt" }] } }
parameters { key: "intra_op_thread_count" value: { string_value: "0" } }
model_warmup [{ name: "zeros" batch_size: 1 inputs { key: "images" value { dims: [3, 64, 64] zero_data: true } } }]
"""
OLD_ENGINE = """platform: "tensorrt_plan" default_model_filename: "table.onnx" max_batch_size: 8
input { name: "at" data_type: TYPE_INT32 dims: [1, -1] reshape { shape: [-1] } }
output { name: "y" data_type: TYPE_FP16 dims: [-1, 3, 1] reshape { shape: [-1, 3] } }
"""
LABELLED = 'max_batch_size: 4 output { name: "y" data_type: TYPE_FP32 dims: [3] label_filename: "names.txt" }'
WRONG = {
    "misfit": ('input { name: "x" data_type: TYPE_FP32 dims: [-1, 4] }', "axis 1 of 'x' is 3 in the model, and 4"),
    "mistyped": ("\n\nmax_bach_size: 4", "line 3: Triton has no field 'max_bach_size' here; did you mean"),
    "unclosed": ("input [ {", "line 1: '{' is never closed"),
    "renamed": ('name: "other"', "names the model 'other', but its folder is 'renamed'"),
    "python": ('backend: "python"', "backend cannot be 'python'"),
    "stateful": ("sequence_batching { }", "has no sequence_batching"),
    "escaping": ('default_model_filename: "../../fixed/1/model.onnx"', "default_model_filename must lie in"),
    "wanting": ("version_policy { specific { versions: [4] } }", "asks for 4, which is not there"),
    "far_gpu": ("instance_group [{ kind: KIND_GPU gpus: [99] }]", "GPU"),
    "imprecise": ('parameters { key: "precision" value { string_value: "fp7" } }', "fp7"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    add_model(repository, "fixed", TINY, FIXED)
    add_model(repository, "notepad", TINY, "\ufeff" + FIXED.replace('"fixed"', '"notepad"').replace("\n", " \r\n"))
    add_model(repository, "old", look_up(), OLD_ENGINE).rename(repository / "old" / "1" / "table.onnx")
    add_model(repository, "labelled", scaling(), LABELLED)
    (repository / "labelled" / "names.txt").write_bytes("\ufeffapple\r\npêche \r\nfig\r\n".encode())
    policies = {
        "latest": "",
        "all": "all {}",
        "two": "latest { num_versions: 2 }",
        "some": "specific { versions: [1] }",
    }
    for name, policy in policies.items():
        for version in (1, 2, 10, "011", "new"):
            factor = version if isinstance(version, int) else 0
            add_model(repository, name, scaling(factor), f"version_policy: {{ {policy} }}", version)
    for name, (config, _) in WRONG.items():
        add_model(repository, name, scaling(), config)
    add_model(repository, "truncated", TINY).write_bytes(TINY_DETECTOR.read_bytes()[:900])
    (repository / "empty").mkdir()
    (repository / ".git").mkdir()
    (repository / "README.md").touch()
    with Server("--model-repository", repository) as running:
        yield running


@pytest.mark.parametrize("name", ["fixed", "notepad"])
def test_a_config_is_honoured(server, name):
    config = server.get(f"/v2/models/{name}/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (4, [3, 64, -1])
    assert config["dynamic_batching"]["default_queue_policy"]["max_queue_size"] == 7
    sets = [{"images": normal(4, 3, 64, 32)}]
    assert_all_right(TINY, sets, server.infer_at_once(name, sets))

    def refusal(*shape):
        return server.infer(name, {"images": normal(*shape)}).error()

    assert "Expected [-1,3,64,-1], got [1,3,32,32]" in refusal(1, 3, 32, 32)
    assert "batch-size must be <= 4" in refusal(5, 3, 64, 32)
    assert "width 72 does not fit" in refusal(1, 3, 64, 72)


def test_the_types_and_reshapes_of_an_old_engine_still_hold(server):
    got = server.infer("old", {"at": np.int32([[[1, 9]], [[0, 4]]])}).outputs()
    assert_same(got, {"y": normal(10, 3)[[[1, 9], [0, 4]], :, None].astype(np.float16)})
    assert "Expected [-1,1,-1], got [2,2]" in server.infer("old", {"at": np.int32([[1, 9], [0, 4]])}).error()


@pytest.mark.parametrize(
    ("own", "narrow", "dtype", "fits", "beyond"),
    [("int64", "INT32", np.int32, 3, 100_000), ("float", "FP16", np.float16, 3, 1000)],
)
def test_a_result_beyond_the_configs_type_is_refused(tmp_path, own, narrow, dtype, fits, beyond):
    config = 'platform: "tensorrt_plan" default_model_filename: "model.onnx"'
    for kind, name in [("input", "x"), ("output", "y")]:
        config += f' {kind} {{ name: "{name}" data_type: TYPE_{narrow} dims: [-1] }}'
    add_model(tmp_path, "m", parsed(f"({own}[n] x) => ({own}[n] y) {{ y = Mul(x, x) }}"), config)
    with Server("--model-repository", tmp_path) as server:
        assert server.infer("m", {"x": np.array([fits], dtype)}).outputs()["y"].tolist() == [fits**2]
        assert f"'y' holds {beyond**2}" in server.infer("m", {"x": np.array([beyond], dtype)}).error()


def test_the_config_that_profile_writes_is_served_with_its_scalars(tmp_path):
    model = parsed("(float[n] x, float by) => (float sum) { y = Mul(x, by) sum = ReduceSum<keepdims = 0>(y) }")
    config = pliant("profile", add_model(tmp_path, "m", model), "--for", "triton").stdout
    add_model(tmp_path, "m", model, config)
    with Server("--model-repository", tmp_path) as server:
        got = server.infer("m", {"x": np.float32([1, 2]), "by": np.float32([5])}).outputs()
    assert_same(got, {"sum": np.float32([15])})


def test_the_best_classes_come_with_their_labels(server):
    wanted = [{"name": "y", "parameters": {"classification": 2}}]
    [output] = server.infer("labelled", {"x": np.float32([[1, 3, 2], [0.5, -1, 0]])}, False, outputs=wanted).json()[
        "outputs"
    ]
    assert (output["datatype"], output["shape"]) == ("BYTES", [2, 2])
    assert output["data"] == ["6.000000:1:pêche", "4.000000:2:fig", "1.000000:0:apple", "0.000000:2:fig"]


@pytest.mark.parametrize(("name", "versions"), [("latest", [10]), ("all", [1, 2, 10]), ("two", [2, 10]), ("some", [1])])
def test_version_policies(server, name, versions):
    assert server.get(f"/v2/models/{name}").json()["versions"] == [str(version) for version in versions]
    assert server.infer(name, ONES).outputs()["y"][0, 0] == versions[-1]
    assert server.infer(f"{name}/versions/{versions[0]}", ONES).outputs()["y"][0, 0] == versions[0]


def test_a_model_that_fails_is_reported_and_the_others_are_served(server):
    reasons = {name: reason for name, (_, reason) in WRONG.items()} | {"truncated": "truncated", "empty": "no version"}
    index = server.index()
    assert {name for name, entry in index.items() if entry["state"] != "READY"} == set(reasons)
    for name, reason in reasons.items():
        assert reason in index[name]["reason"]
        assert reason in server.infer(name, ONES).error(404)
        assert f"cannot load '{name}'" in server.log()
    assert {entry["state"] for entry in server.post("/v2/repository/index", {"ready": True}).json()} == {"READY"}


def test_clients_cannot_load_unless_that_is_asked_for(server):
    for action in ("load", "unload"):
        assert "--model-control-mode explicit" in server.post(f"/v2/repository/models/latest/{action}").error(403)
    assert server.get("/v2/models/latest/ready").status == 200


def test_loading_new_versions_drops_no_request(tmp_path):
    add_model(tmp_path, "m", scaling(1))
    add_model(tmp_path, "spare", scaling())
    done = threading.Event()

    def client(_):
        seen = []
        while not done.is_set():
            reply = server.infer("m", ONES)
            seen.append(reply.outputs()["y"][0, 0])
            assert seen[-1] == int(reply.json()["model_version"])
        return seen

    words = ["--model-repository", tmp_path, "--model-control-mode", "explicit", "--load-model", "m"]
    with Server(*words, "--max-queue-delay", 2) as server, ThreadPoolExecutor(6) as pool:
        clients = pool.map(client, range(6))
        try:
            for version in range(2, 8):
                add_model(tmp_path, "m", scaling(version), version=version)
                assert server.post("/v2/repository/models/m/load").status == 200
                wait_until(lambda: server.statistics("m")["inference_count"] > 6)
            add_model(tmp_path, "m", scaling(), version=8).write_bytes(b"")
            assert "failed to load 'm'" in server.post("/v2/repository/models/m/load").error()
        finally:
            done.set()
        assert all(seen == sorted(seen) and seen[-1] > 1 for seen in clients)
        assert server.index()["m"]["version"] == "7"
        assert server.index()["spare"]["state"] == "UNAVAILABLE"
        assert server.post("/v2/repository/models/m/unload").status == 200
        assert "unloaded" in server.infer("m", ONES).error(404)


def test_a_file_may_be_written_over_while_it_is_served(tmp_path):
    # The product is compiled, and its weight read, only once a run has found its size.
    text = "(float[n, 256] x, bool[n] keep) => (float[k, 256] y)"
    text += "{ kept = Compress<axis = 0>(x, keep) y = MatMul(kept, w) }"
    model = parsed(text, w=normal(256, 256))
    with Server(save_model(model, tmp_path / "m.onnx")) as server:
        (tmp_path / "m.onnx").write_bytes(b"")
        sets = [{"x": normal(3, 256), "keep": np.array([True, False, True])}]
        assert_all_right(model, sets, server.infer_at_once("m", sets))


def test_a_load_stays_inside_the_repository(tmp_path):
    repository = tmp_path / "models"
    outside = add_model(tmp_path, "outside", scaling())
    inside = add_model(repository, "inside", scaling())
    for name, target in [("near", inside), ("far", outside)]:
        (repository / name / "1").mkdir(parents=True)
        (repository / name / "1" / "model.onnx").symlink_to(target)
    (repository / "folder").symlink_to(tmp_path / "outside")

    with Server("--model-repository", repository, "--model-control-mode", "explicit") as server:

        def load(name, body=b""):
            return server.post(f"/v2/repository/models/{name}/load", body)

        for name in ("..%2Foutside", "..", str(tmp_path / "outside").replace("/", "%2F")):
            assert "no such model" in load(name).error(404)
        for name in ("far", "folder"):
            assert "leads out of the repository" in load(name).error()
        for parameter in ("config", "file:1/model.onnx"):
            assert "only what is in its repository" in load("inside", {"parameters": {parameter: "{}"}}).error()
        assert load("near", {}).status == 200
        assert [name for name, entry in server.index().items() if entry["state"] == "READY"] == ["near"]


def test_polling_follows_the_files(tmp_path):
    add_model(tmp_path, "m", scaling(1))
    with Server(
        "--model-repository", tmp_path, "--model-control-mode", "poll", "--repository-poll-secs", 0.05
    ) as server:
        add_model(tmp_path, "m", scaling(2), version=2)
        add_model(tmp_path, "new", scaling())
        wait_until(lambda: server.infer("m", ONES).outputs()["y"][0, 0] == 2)
        wait_until(lambda: server.get("/v2/models/new/ready").status == 200)
        shutil.rmtree(tmp_path / "m")
        wait_until(lambda: server.get("/v2/models/m/ready").status == 400)


def test_a_device_on_the_command_line_overrules_the_config(tmp_path):
    add_model(tmp_path, "m", scaling(), "instance_group [{ kind: KIND_GPU count: 2 gpus: [99] }]")
    with Server("--model-repository", tmp_path, "--device", "cpu") as server:
        assert server.get("/v2/models/m/config").json()["instance_group"] == [
            {"kind": "KIND_CPU", "count": 2, "gpus": []}
        ]


def test_a_repository_of_bare_files_is_told_where_models_go(tmp_path):
    save_model(scaling(), tmp_path / "twice.onnx")
    with Server("--model-repository", tmp_path) as server:
        assert f"has no model yet: each needs a folder, as in {tmp_path}/NAME/1/model.onnx" in server.log()


def test_wrong_calls(tmp_path):
    twin = save_model(scaling(), tmp_path / "tiny_detector.onnx")
    models = tmp_path / "models"
    add_model(models, "twice", scaling())
    for words, message in [
        ([], "name a MODEL"),
        ([tmp_path / "missing.onnx"], "cannot open"),
        ([tmp_path / "a.onnx", tmp_path / "b.onnx"], "none of the 2 models"),
        ([TINY_DETECTOR, twin], "two models are called 'tiny_detector'"),
        (["--model-repository", tmp_path / "missing"], "cannot read the folder"),
        ([models], f"serve it with --model-repository {models}"),
        ([models / "twice"], "give --model-repository the folder above it"),
        (["--model-repository", models / "twice"], "give --model-repository the folder above it"),
        ([twin, "--load-model", "m"], "needs --model-control-mode explicit"),
        ([twin, "--model-control-mode", "explicit", "--load-model", "m"], "has no model 'm'"),
        ([twin, "--host", "nowhere"], "give a numeric address"),
        ([twin, "--device", "gpu"], "did you mean 'cuda'?"),
    ]:
        assert message in pliant("serve", *words, *FREE_PORTS, status=2).stderr
