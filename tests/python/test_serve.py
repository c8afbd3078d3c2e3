"""`pliant serve` over HTTP: inferences against ONNX Runtime, refusals, and what it says of its models."""

import gzip
import json
import subprocess
import zlib

import numpy as np
import onnx
import pytest

from detections import assert_same_objects, listed, save_blocks
from harness import TINY_DETECTOR, assert_same, onnxruntime_outputs, pliant, pliant_json, save_model
from mmdetection_files import VERSION_2, pick_boxes, state_dict
from serving import DTYPES, FREE_PORTS, LENGTH, Server, add_model, assert_all_right, encode, normal, parsed, scaling
from test_yolov3 import NETWORK, bare_network
from tiny_sam import safetensors_bytes, save_checkpoint

ONNX_TYPES = "bool float16 float double int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
EVERY_TYPE = parsed(
    "({}) => ({}) {{ {} }}".format(
        ", ".join(f"{kind}[n] {name}" for kind, name in zip(ONNX_TYPES, DTYPES, strict=True)),
        ", ".join(f"{kind}[n] same_{name}" for kind, name in zip(ONNX_TYPES, DTYPES, strict=True)),
        " ".join(f"same_{name} = Identity({name})" for name in DTYPES),
    )
)
PICKING = parsed(
    "(float[n] x, float least) => (int64[1, k] at, float most)"
    "{ over = Greater(x, least) at = NonZero(over) most = ReduceMax<keepdims = 0>(x) }"
)
ODD_NAME = 'pêche "à" moitié'
X = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    models = {"twice": scaling(), "types": EVERY_TYPE, "picking": PICKING, ODD_NAME: scaling()}
    files = [save_model(model, folder / f"{name}.onnx") for name, model in models.items()]
    with Server(*files, f"tiny={TINY_DETECTOR}") as running:
        yield running


@pytest.mark.parametrize("binary", [True, False])
def test_every_accepted_size_runs(server, binary):
    sets = [{"images": normal(*shape)} for shape in [(1, 3, 32, 32), (2, 3, 64, 89), (40, 3, 32, 32), (1, 3, 320, 256)]]
    assert_all_right(onnx.load(TINY_DETECTOR), sets, [server.infer("tiny", inputs, binary) for inputs in sets])


@pytest.mark.parametrize("binary", [True, False])
def test_every_type_travels_exactly(server, binary):
    def extremes(dtype):
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        return [limits.min, limits.max, 0.1 if dtype.kind == "f" else 1]

    inputs = {name: np.array([1, 0, 1] if name == "BOOL" else extremes(dtype), dtype) for name, dtype in DTYPES.items()}
    outputs = server.infer("types", inputs, binary).outputs()
    for name, sent in inputs.items():
        np.testing.assert_array_equal(outputs[f"same_{name}"], sent, strict=True)


def test_scalars_and_outputs_whose_size_a_run_decides(server):
    sets = [{"x": normal(7), "least": np.array(least, np.float32)} for least in (0, 100)]
    for binary in (True, False):
        assert_all_right(PICKING, sets, [server.infer("picking", inputs, binary) for inputs in sets])


def test_outputs_are_chosen_and_each_may_be_binary(server):
    inputs = {"x": normal(7), "least": np.array(0, np.float32)}
    wanted = [{"name": "most", "parameters": {"binary_data": False}}, {"name": "at"}]
    reply = server.infer("picking", inputs, outputs=wanted, id='my "id"\n')
    assert (reply.json()["id"], reply.json()["model_name"], reply.json()["model_version"]) == (
        'my "id"\n',
        "picking",
        "1",
    )
    assert [(each["name"], "data" in each) for each in reply.json()["outputs"]] == [("most", True), ("at", False)]
    assert_all_right(PICKING, [inputs], [reply])
    assert list(server.infer("picking", inputs, outputs=[{"name": "at"}]).outputs()) == ["at"]


def test_json_as_people_write_it(server):
    text = '\ufeff {\r\n"inputs": [{"data": [[1, 2.5, -3e38]], "shape": [1, 3], "name": "x", "datatype": "FP32"}]}\r\n'
    reply = server.post("/v2/models/twice/versions/1/infer", text.encode())
    assert json.loads(reply.body, parse_constant=pytest.fail)["outputs"][0]["data"] == [2, 5, -np.inf]


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body(server, encoding, pack):
    inputs = {"x": normal(50_000, 3)}
    body, headers = encode(inputs)
    headers["Content-Encoding"] = encoding
    assert_all_right(scaling(), [inputs], [server.post("/v2/models/twice/infer", pack(body), headers)])
    assert "not whole" in server.post("/v2/models/twice/infer", pack(body)[:-9], headers).error()


def test_a_body_of_bare_bytes(server):
    x = normal(1, 3)
    assert_same(server.post("/v2/models/twice/infer", x.tobytes(), {LENGTH: "0"}).outputs(), {"y": 2 * x})
    assert "at most one free axis" in server.post("/v2/models/tiny/infer", x.tobytes(), {LENGTH: "0"}).error()


def test_a_refusal_has_the_words_of_the_contract(server):
    checked = pliant_json("check", TINY_DETECTOR, "--shape", "1x3x64x72", status=1)
    for _ in range(2):  # The second is remembered.
        reply = server.infer("tiny", {"images": normal(1, 3, 64, 72)})
        assert checked["problems"][0]["message"] in reply.error()
        assert (reply.json()["problems"], reply.json()["nearest"]) == (checked["problems"], checked["nearest"])
    assert server.infer("tiny", {"images": normal(*checked["nearest"]["images"])}).status == 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "has no body"),
        (b'{"inputs": [', "is not JSON"),
        (b'{"id": "\xff"}', "is not JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * 5000, "nested more than"),
        ({}, 'has no "inputs"'),
        ({"inputs": []}, "the input 'x' is missing"),
        ({"inputs": [X, X]}, "given twice"),
        ({"inputs": [X | {"name": "X"}]}, "input 'X' for model 'twice', which has 'x'"),
        ({"inputs": [X | {"datatype": "FP64"}]}, "data-type is 'FP64', but model 'twice' expects 'FP32'"),
        ({"inputs": [X | {"datatype": "float"}]}, "not 'float'"),
        ({"inputs": [X | {"shape": [3]}]}, "'x' cannot be 3"),
        ({"inputs": [X | {"shape": [-1, 3]}]}, "negative size"),
        ({"inputs": [X | {"shape": [1.5, 2]}]}, "must be a whole number"),
        ({"inputs": [X | {"shape": [2**40, 2**40]}]}, "too large"),
        ({"inputs": [X | {"shape": [10**9, 3]}]}, "holds 3000000000 elements, but 3 were sent"),
        ({"inputs": [X | {"data": [1, "2", 3]}]}, "only numbers"),
        ({"inputs": [X | {"data": 7}]}, '"data" must be a JSON array'),
        ({"inputs": [X | {"datatype": "UINT8", "data": [1, 256, 3]}]}, "element 1 of 'x' is 256, which UINT8 cannot"),
        ({"inputs": [X | {"datatype": "UINT64", "data": [1, 2, -3]}]}, "is -3, which UINT64 cannot"),
        ({"inputs": [X | {"datatype": "INT32", "data": [1.5, 2, 3]}]}, "is 1.5, which INT32 cannot"),
        ({"inputs": [X | {"parameters": {"binary_data_size": 12}}]}, "has both"),
        ({"inputs": [X | {"parameters": {"shared_memory_region": "a"}}]}, "no shared memory"),
        ({"inputs": [X], "outputs": [{"name": "z"}]}, "output 'z' for model 'twice', which has 'y'"),
        ({"inputs": [X], "id": 7}, '"id" must be a JSON string'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(server, body, message):
    assert message in server.post("/v2/models/twice/infer", body).error()


def test_binary_data_of_the_wrong_length(server):
    body, headers = encode({"x": normal(1, 3)})
    path = "/v2/models/twice/infer"
    assert "only 11 bytes are left" in server.post(path, body[:-1], headers).error()
    assert "2 bytes that belong to no input" in server.post(path, body + b"ab", headers).error()
    assert "takes 24 bytes, but 12 were sent" in server.post(path, body.replace(b"[1, 3]", b"[2, 3]"), headers).error()
    assert f"{LENGTH} must be from 0 to" in server.post(path, body, {LENGTH: "9999"}).error()


def test_unknown_models_and_routes(server):
    assert "'twcie' is not found; did you mean 'twice'?" in server.infer("twcie", {"x": normal(1, 3)}).error(404)
    assert "version 2 is not found" in server.get("/v2/models/twice/versions/2").error(404)
    assert [server.get(f"/v2/models/{name}/ready").status for name in ("twice", "other")] == [200, 400]
    assert "nothing at /v3" in server.get("/v3").error(404)
    assert "takes POST, not GET" in server.get("/v2/models/twice/infer").error(405)


def test_metadata_and_a_config_that_nobody_wrote(server):
    assert [server.get(f"/v2/health/{what}").status for what in ("live", "ready")] == [200, 200]
    assert {"binary_tensor_data", "statistics"} <= set(server.get("/v2").json()["extensions"])
    metadata = server.get("/v2/models/tiny").json()
    assert metadata["inputs"] == [{"name": "images", "datatype": "FP32", "shape": [-1, 3, -1, -1]}]
    assert metadata["outputs"] == [{"name": "scores", "datatype": "FP32", "shape": [-1, 4, -1, -1]}]
    config = server.get("/v2/models/tiny/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"], "dynamic_batching" in config) == (
        32,
        [3, -1, -1],
        True,
    )
    config = server.get("/v2/models/picking/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"], "dynamic_batching" in config) == (0, [-1], False)


def test_the_contract_is_what_inspect_says(server):
    wanted = pliant_json("inspect", TINY_DETECTOR) | {"text": pliant("inspect", TINY_DETECTOR).stdout}
    assert server.get("/v2/models/tiny/contract").json() == wanted


def test_statistics_and_metrics_count_alike(server):
    for shape in [(2, 3), (5, 3), (1, 4)]:
        server.infer(ODD_NAME, {"x": normal(*shape)})
    [counts] = [each for each in server.get("/v2/models/stats").json()["model_stats"] if each["name"] == ODD_NAME]
    assert (counts["version"], counts["inference_count"], counts["execution_count"]) == ("1", 7, 2)
    requests = counts["inference_stats"]
    assert [requests[key]["count"] for key in ("success", "fail", "queue", "compute_infer")] == [2, 1, 2, 2]
    assert 0 < requests["compute_infer"]["ns"] < requests["success"]["ns"]
    assert [batch["batch_size"] for batch in counts["batch_stats"]] == [2, 5]

    lines = server.metrics().body.decode().splitlines()
    labels = 'model="pêche \\"à\\" moitié",version="1"'
    for name, value in [("request_success", 2), ("count", 7), ("exec_count", 2), ("pending_request_count", 0)]:
        assert f"nv_inference_{name}{{{labels}}} {value}" in lines
    assert f'nv_inference_request_failure{{{labels},reason="OTHER"}} 1' in lines
    assert f"nv_inference_compute_infer_duration_us{{{labels}}} {requests['compute_infer']['ns'] // 1000}" in lines


NVML = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { *device = 0; return 0; }
int nvmlDeviceGetUUID(void* device, char* uuid, unsigned length) { strncpy(uuid, "GPU-1", length); return 0; }
int nvmlDeviceGetUtilizationRates(void* device, unsigned* rates) { rates[0] = 25; rates[1] = 9; return 0; }
int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) { return 3; }
int nvmlDeviceGetMemoryInfo(void* device, unsigned long long* m) { m[0] = 80ULL << 30; m[1] = 7; m[2] = 512; return 0; }
"""


def test_gpu_metrics_from_a_stand_in_for_nvml(tmp_path):
    compiler = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(compiler, input=NVML, text=True, check=True)
    with Server(TINY_DETECTOR, "--device", "cpu", env={"LD_LIBRARY_PATH": str(tmp_path)}) as server:
        assert [line for line in server.metrics().body.decode().splitlines() if line.startswith("nv_gpu")] == [
            'nv_gpu_utilization{gpu_uuid="GPU-1"} 0.25',
            'nv_gpu_memory_used_bytes{gpu_uuid="GPU-1"} 512',
            f'nv_gpu_memory_total_bytes{{gpu_uuid="GPU-1"}} {80 << 30}',
        ]


def test_openapi_describes_what_the_routes_answer(server):
    description = server.get("/openapi.json").json()
    schemas = description["components"]["schemas"]

    def check(value, schema):
        schema = schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema
        kinds = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
        assert value in schema["enum"] if "enum" in schema else isinstance(value, kinds[schema["type"]])
        assert all(key in value for key in schema.get("required", []))
        for key in set(schema.get("properties", {})) & set(value if isinstance(value, dict) else []):
            check(value[key], schema["properties"][key])
        for item in value if "items" in schema else []:
            check(item, schema["items"])

    checked = 0
    for path, methods in description["paths"].items():
        [(method, operation)] = methods.items()
        content = operation["responses"]["200"].get("content", {})
        if path.startswith("/v2") and "application/json" in content:
            body = {"inputs": [X]} if method == "post" else None
            reply = server.request(method.upper(), path.format(model="twice", version=1), body)
            check(reply.json(), content["application/json"]["schema"])
            checked += 1
    assert checked == 13


def test_each_graph_of_a_model_is_served(tmp_path):
    save_checkpoint(tmp_path / "sam")
    with Server(f"{tmp_path}/sam/") as server:
        assert list(server.index()) == ["sam.decoder", "sam.encoder", "sam.refiner"]
        assert "served as 'sam.encoder', 'sam.decoder' and" in server.get("/v2/models/sam").error(404)
        [port] = server.get("/v2/models/sam.encoder").json()["inputs"]
        pixels = normal(1, *port["shape"][1:])
        np.save(tmp_path / "in.npy", pixels)
        words = [
            "--graph",
            "encoder",
            "--precision",
            "fp32",
            "--input",
            tmp_path / "in.npy",
            "-o",
            tmp_path / "out.npz",
        ]
        pliant("run", tmp_path / "sam", *words)
        assert_same(server.infer("sam.encoder", {port["name"]: pixels}).outputs(), dict(np.load(tmp_path / "out.npz")))


YOLO_CONFIG = """
name: "yolov3"
platform: "tensorrt_plan"
max_batch_size: 1
input [{ name: "input" data_type: TYPE_FP32 dims: [3, -1, -1] }]
output [
  { name: "num_detections" data_type: TYPE_INT32 dims: [1] },
  { name: "boxes" data_type: TYPE_FP32 dims: [100, 4] },
  { name: "scores" data_type: TYPE_FP32 dims: [100] },
  { name: "classes" data_type: TYPE_FP32 dims: [100] }
]
"""


def test_yolov3_takes_the_place_of_a_plan_explains_an_odd_width_and_lives(tmp_path):
    repository = tmp_path / "models"
    plan = add_model(repository, "yolov3", scaling(), YOLO_CONFIG).rename(repository / "yolov3" / "1" / "model.plan")
    plan.write_bytes(b"ftrt" + bytes(100))
    error = pliant("serve", "--model-repository", repository, *FREE_PORTS, status=2).stderr
    assert "model.plan is a TensorRT engine" in error
    engine = error.split("pliant build MODEL -o ")[1].strip()
    (tmp_path / "yolo.safetensors").write_bytes(safetensors_bytes(state_dict(NETWORK)))
    (tmp_path / "yolo.py").write_text(VERSION_2.replace("score_thr=0.05", "score_thr=0.5"))
    pliant("build", tmp_path / "yolo.safetensors", "--config", tmp_path / "yolo.py", "-o", engine)

    def picture(width):
        return {"input": save_blocks(tmp_path / "a.png", width, 608).transpose(2, 0, 1)[None] / np.float32(255)}

    def checked_count(inputs):
        got = server.infer("yolov3", inputs).outputs()
        [maps] = onnxruntime_outputs(bare_network(), [inputs])
        count = got["num_detections"][0, 0]
        found = listed(*(got[name][0, :count] for name in ("boxes", "scores", "classes")))
        wanted = listed(*pick_boxes([level[0] for level in maps.values()], least_class=0.5))
        assert_same_objects(found, wanted, pixels=0.05, score=1e-4)
        return count

    with Server("--model-repository", repository) as server:
        assert checked_count(picture(608)) > 0
        assert checked_count(picture(480)) > 0
        refusal = server.infer("yolov3", picture(456)).error()
        assert all(words in refusal for words in ("width 456", "Concat", "30 and 29", "448, 473"))
        assert checked_count({"input": np.zeros((1, 3, 608, 608), np.float32)}) == 0
        assert checked_count(picture(608)) > 0
