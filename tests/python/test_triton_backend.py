"""libtriton_pliant.so inside the real Triton server, against ONNX Runtime."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import triton_server
from detections import assert_same_objects, listed, save_blocks
from harness import TINY_DETECTOR, assert_same, onnxruntime_outputs, pliant, save_model
from mmdetection_files import VERSION_2, pick_boxes, state_dict
from staged_cases import case, normal
from test_yolov3 import NETWORK, bare_network
from tiny_sam import safetensors_bytes
from triton_server import RefusedError

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not triton_server.SERVER.exists(), reason="no Triton server: scripts/test --full fetches one"),
]

BACKEND = 'backend: "pliant"\n'
FP32 = 'parameters { key: "precision" value { string_value: "fp32" } }\n'
# A batch starts when it is full, and not before.
WAITS_FOR_SIX_ROWS = "max_batch_size: 6\ndynamic_batching { max_queue_delay_microseconds: 60000000 }\n"
YOLO_CONFIG = """
max_batch_size: 4
input [{ name: "input" data_type: TYPE_FP32 dims: [3, -1, -1] }]
output [
  { name: "num_detections" data_type: TYPE_INT32 dims: [1] },
  { name: "boxes" data_type: TYPE_FP32 dims: [100, 4] },
  { name: "scores" data_type: TYPE_FP32 dims: [100] },
  { name: "classes" data_type: TYPE_FP32 dims: [100] }
]
"""


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    with triton_server.running(tmp_path_factory.mktemp("triton")) as server:
        yield server


def version_folder(triton, name, config):
    folder = triton.log.parent / "models" / name / "1"
    folder.mkdir(parents=True)
    if config is not None:
        (folder.parent / "config.pbtxt").write_text(BACKEND + config)
    return folder


def serve(triton, name, model, config=""):
    onnx.save(model, version_folder(triton, name, FP32 + config) / "model.onnx")
    triton.load(name)


def all_at_once(triton, name, input_sets):
    """A refusal takes the place of its outputs."""
    with ThreadPoolExecutor(len(input_sets)) as pool:
        futures = [pool.submit(triton.infer, name, inputs) for inputs in input_sets]
    return [future.exception() or future.result() for future in futures]


def assert_all_right(model, input_sets, results):
    for got, wanted in zip(results, onnxruntime_outputs(model, input_sets), strict=True):
        assert_same(got, wanted)


def test_yolov3_explains_an_odd_width_and_lives(triton, tmp_path):
    (tmp_path / "yolo.safetensors").write_bytes(safetensors_bytes(state_dict(NETWORK)))
    (tmp_path / "yolo.py").write_text(VERSION_2.replace("score_thr=0.05", "score_thr=0.5"))
    engine = version_folder(triton, "yolov3", FP32 + YOLO_CONFIG) / "model.pliant"
    pliant("build", tmp_path / "yolo.safetensors", "--config", tmp_path / "yolo.py", "-o", engine)
    triton.load("yolov3")

    def picture(width):
        return save_blocks(tmp_path / "a.png", width, 608).transpose(2, 0, 1)[None] / np.float32(255)

    def checked_count(pixels):
        got = triton.infer("yolov3", {"input": pixels})
        [maps] = onnxruntime_outputs(bare_network(), [{"input": pixels}])
        wanted = listed(*pick_boxes([level[0] for level in maps.values()], least_class=0.5))
        count = got["num_detections"][0, 0]
        found = listed(*(got[name][0, :count] for name in ("boxes", "scores", "classes")))
        assert_same_objects(found, wanted, pixels=0.05, score=1e-4)
        return count

    assert checked_count(picture(608)) > 0
    assert checked_count(picture(480)) > 0
    with pytest.raises(RefusedError, match=r"(?s)^400: .*width 456 does not fit.*Concat.*30 and 29.*448, 473"):
        triton.infer("yolov3", {"input": picture(456)})
    assert checked_count(np.zeros((1, 3, 608, 608), np.float32)) == 0
    assert checked_count(picture(608)) > 0
    counts = triton.statistics("yolov3")["inference_stats"]
    assert (counts["success"]["count"], counts["fail"]["count"]) == (4, 1)
    assert counts["compute_infer"]["ns"] > 0


def test_a_model_named_for_the_backend_needs_no_config(triton):
    pliant("build", TINY_DETECTOR, "-o", version_folder(triton, "tiny.pliant", None) / "model.pliant")
    triton.load("tiny.pliant")
    config, _ = triton.call("models/tiny.pliant/config")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (4, [3, -1, -1])
    assert "dynamic_batching" in config
    inputs = {"images": normal(2, 3, 64, 96)}
    [wanted] = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [inputs])
    assert_same(triton.infer("tiny.pliant", inputs, ["scores"]), {"scores": wanted["scores"]}, 1e-2)


LOOK_UP = "(int64[n, 2] at) => (float[n, 2, 3] y) { y = Gather(table, at) }"


def test_requests_are_joined(triton):
    model = case(LOOK_UP, table=normal(10, 3)).model()
    serve(triton, "joined", model, WAITS_FOR_SIX_ROWS)
    sets = [{"at": np.arange(first, first + 2 * rows).reshape(rows, 2)} for first, rows in [(0, 1), (1, 3), (5, 2)]]
    assert_all_right(model, sets, all_at_once(triton, "joined", sets))
    statistics = triton.statistics("joined")
    assert (statistics["execution_count"], statistics["inference_count"]) == (1, 6)


def test_one_requests_fault_fails_no_other(triton):
    model = case(LOOK_UP, table=normal(10, 3)).model()
    serve(triton, "faulty", model, WAITS_FOR_SIX_ROWS)
    sets = [{"at": np.full((2, 2), index)} for index in (3, 10, 7)]
    results = all_at_once(triton, "faulty", sets)
    assert re.match(r"400: .*Gather", str(results[1]))
    assert_all_right(model, sets[::2], results[::2])


@pytest.mark.parametrize(
    ("name", "nodes"),
    [("mixing", "y = Softmax<axis = 0>(x)"), ("doubling", "y = Concat<axis = 0>(x, x)")],
)
def test_rows_that_mix_are_never_joined(triton, name, nodes):
    model = case(f"(float[n, 3] x) => (float[m, 3] y) {{ {nodes} }}").model()
    serve(triton, name, model, WAITS_FOR_SIX_ROWS)
    sets = [{"x": normal(2, 3)} for _ in range(3)]
    assert_all_right(model, sets, all_at_once(triton, name, sets))
    assert triton.statistics(name)["execution_count"] == 3


def test_two_instances_under_mixed_shapes(triton):
    model = onnx.load(TINY_DETECTOR)
    threads = 'parameters { key: "threads" value { string_value: "1" } }\n'
    serve(triton, "busy", model, threads + "instance_group [{ count: 2 }]")
    sets = [{"images": normal(1 + n % 2, 3, 32, (32, 64, 72)[n % 3])} for n in range(48)]
    results = all_at_once(triton, "busy", sets)
    assert all("width 72 does not fit" in str(result) for result in results[2::3])
    del sets[2::3], results[2::3]
    assert_all_right(model, sets, results)


@pytest.mark.parametrize("config", ["completed", "written"])
def test_scalars_other_types_and_empty_outputs(triton, tmp_path, config):
    text = """(uint8[n] x, uint8 least, float16[2] h) => (int64[1, k] at, int64 count, bool[n] kept, float16[2] g) {
        kept = Greater(x, least)  at = NonZero(kept)  count = Size(at)  g = Neg(h) }"""
    model = case(text).model()
    written = pliant("profile", save_model(model, tmp_path / "model.onnx"), "--for", "triton").stdout
    serve(triton, config, model, written.replace('backend: "onnxruntime"', "") if config == "written" else "")
    for least in (3, 200):
        inputs = {"x": np.uint8([1, 9, 4]), "least": np.array(least, np.uint8), "h": np.float16([0.5, -3])}
        [wanted] = onnxruntime_outputs(model, [inputs])
        # Triton has no scalars, and shows each as a list of one.
        got = triton.infer(config, inputs | {"least": inputs["least"][None]})
        assert_same(got, wanted | {"count": wanted["count"][None]})


def test_an_input_in_json_and_a_config_that_gives_only_names(triton):
    model = case("(float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Neg(x)  z = Abs(x) }").model()
    foreign = 'parameters { key: "intra_op_thread_count" value { string_value: "2" } }\n'
    serve(triton, "named", model, foreign + 'input [{ name: "x" }] output [{ name: "y" }]')
    request = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1.5, -2]}]}
    answer, _ = triton.call("models/named/infer", json.dumps(request))
    assert [(output["name"], output["data"]) for output in answer["outputs"]] == [("y", [-1.5, 2])]
    assert "pliant ignores the parameter 'intra_op_thread_count'" in triton.log.read_text()


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("axis", 'input [{ name: "images" data_type: TYPE_FP32 dims: [-1, 4, -1, -1] }]', "axis 1 of 'images' is 3"),
        ("width", 'input [{ name: "images" data_type: TYPE_FP32 dims: [1, 3, 608, 456] }]', "448, 473"),
        ("name", 'input [{ name: "image" data_type: TYPE_FP32 dims: [1, 3, 32, 32] }]', "did you mean 'images'"),
        ("type", 'input [{ name: "images" data_type: TYPE_FP16 dims: [1, 3, 32, 32] }]', "TYPE_FP32 in the model"),
        ("threads", 'parameters { key: "threads" value { string_value: "x" } }', "threads must be a whole number"),
        ("file", 'default_model_filename: "absent.onnx"', "holds no absent.onnx"),
    ],
)
def test_a_wrong_config_is_refused_at_load(triton, name, config, message):
    with pytest.raises(RefusedError, match=message):
        serve(triton, f"wrong_{name}", onnx.load(TINY_DETECTOR), config)


def test_a_tensorrt_plan_gets_the_command_that_replaces_it(triton):
    folder = version_folder(triton, "plan", FP32)
    (folder / "model.plan").write_bytes(b"ftrt" + bytes(64))
    with pytest.raises(RefusedError, match=r"only TensorRT can read .*pliant build MODEL -o .*plan/1/model\.pliant"):
        triton.load("plan")
    pliant("build", TINY_DETECTOR, "-o", folder / "model.pliant")
    triton.load("plan")
    sets = [{"images": normal(1, 3, 32, 32)}]
    assert_all_right(onnx.load(TINY_DETECTOR), sets, all_at_once(triton, "plan", sets))
