"""Triton's own Python client and perf_analyzer, unchanged, against `pliant serve`."""

import csv
import os
import queue
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from harness import TINY_DETECTOR, assert_same, onnxruntime_outputs, pliant
from manual import blocks
from seeded_yolov3 import SeededYoloV3
from serving import Server, add_model, normal, scaling

pytestmark = pytest.mark.full

TINY = onnx.load(TINY_DETECTOR)
CONFIG = """max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: [3, 1] reshape { shape: [3] } }
output { name: "y" data_type: TYPE_FP32 dims: [3] label_filename: "names.txt" }
dynamic_batching { preferred_batch_size: [2, 4] max_queue_delay_microseconds: 50 priority_levels: 2 }
instance_group { kind: KIND_CPU count: 2 }
version_policy { all { } }
parameters { key: "threads" value { string_value: "1" } }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    add_model(repository, "tiny", TINY)
    add_model(repository, "configured", scaling(), CONFIG)
    (repository / "configured" / "names.txt").write_text("apple\npêche\nfig\n")
    with Server("--model-repository", repository, "--model-control-mode", "explicit", "--load-model", "*") as running:
        yield running


@pytest.fixture(params=[tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def protocol(request):
    return request.param


def address(server, protocol):
    return server.grpc if protocol is tritonclient.grpc else f"localhost:{server.port}"


@pytest.fixture
def client(server, protocol):
    with protocol.InferenceServerClient(address(server, protocol)) as opened:
        yield opened


def given(protocol, name, array, **options):
    tensor = protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array, **options)
    return [tensor]


def assert_right(result, images):
    assert_same({"scores": result.as_numpy("scores")}, onnxruntime_outputs(TINY, [{"images": images}])[0])


def test_health(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("tiny") and client.is_model_ready("tiny", "1")
    assert not client.is_model_ready("tiny", "2") and not client.is_model_ready("other")


def test_inferences_and_a_refusal(client, protocol):
    compression = "compression_algorithm" if protocol is tritonclient.grpc else "request_compression_algorithm"
    for shape, algorithm in [((1, 3, 608, 608), None), ((2, 3, 64, 89), "gzip"), ((1, 3, 32, 32), "deflate")]:
        images = normal(*shape)
        options = {"request_id": "7", "timeout": 10**7, "priority": 1, compression: algorithm}
        assert_right(client.infer("tiny", given(protocol, "images", images), **options), images)
    with pytest.raises(InferenceServerException, match=r"(?s)width 456 does not fit.*448, 473") as refusal:
        client.infer("tiny", given(protocol, "images", normal(1, 3, 608, 456)))
    assert refusal.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


def test_classes(client, protocol):
    wanted = [protocol.InferRequestedOutput("y", class_count=2)]
    result = client.infer("configured", given(protocol, "x", np.float32([[[1], [3], [2]]])), outputs=wanted)
    assert [text.decode() for text in result.as_numpy("y")[0]] == ["6.000000:1:pêche", "4.000000:2:fig"]


def test_json_tensors_and_asynchronous_calls(server):
    http, sets = tritonclient.http, [normal(1, 3, 32, 64, seed=seed) for seed in range(8)]
    wanted = [http.InferRequestedOutput("scores", binary_data=False)]
    with http.InferenceServerClient(address(server, http), concurrency=8) as client:
        calls = [client.async_infer("tiny", given(http, "images", x, binary_data=False), outputs=wanted) for x in sets]
        for call, images in zip(calls, sets, strict=True):
            assert_right(call.get_result(), images)


def test_a_stream(server):
    results, sets = queue.Queue(), [normal(1, 3, 32, width) for width in (32, 72, 64)]
    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: results.put(result or error))
        for images in sets:
            client.async_stream_infer("tiny", given(tritonclient.grpc, "images", images))
        first = results.get(timeout=60)
        assert_right(first, sets[0])
        assert first.get_response().parameters["triton_final_response"].bool_param
        assert "width 72 does not fit" in results.get(timeout=60).message()
        assert_right(results.get(timeout=60), sets[2])


def test_grpc_says_all_that_http_does(server):
    """protobuf's own JSON reader, with Triton's descriptors, turns each HTTP answer into the message that it means."""
    from google.protobuf.json_format import ParseDict

    with (
        tritonclient.http.InferenceServerClient(address(server, tritonclient.http)) as http,
        tritonclient.grpc.InferenceServerClient(server.grpc) as grpc,
    ):
        http.infer("configured", given(tritonclient.http, "x", normal(2, 3, 1)))
        pairs = [
            (http.get_server_metadata(), grpc.get_server_metadata()),
            ({"models": http.get_model_repository_index()}, grpc.get_model_repository_index()),
            (http.get_inference_statistics(), grpc.get_inference_statistics()),
        ]
        for name in ("tiny", "configured"):
            pairs.append((http.get_model_metadata(name), grpc.get_model_metadata(name)))
            pairs.append((http.get_model_config(name), grpc.get_model_config(name).config))
    for document, message in pairs:
        assert message.ByteSize() > 0
        assert ParseDict(document, type(message)()) == message


def test_unloading_and_loading(client):
    client.unload_model("configured")
    assert not client.is_model_ready("configured")
    with pytest.raises(InferenceServerException, match="only what is in its repository"):
        client.load_model("configured", config="{}")
    client.load_model("configured")
    assert client.is_model_ready("configured")


@pytest.mark.parametrize("words", ["-i http", "-i http -b 2 --async", "-i grpc", "-i grpc --async --streaming"])
def test_perf_analyzer(server, tmp_path, words):
    target = address(server, tritonclient.grpc if "grpc" in words else tritonclient.http)
    command = [Path(sys.executable).with_name("perf_analyzer"), "-m", "tiny", "-u", target, *words.split()]
    # It stops when three windows agree within the given percentage, which is no matter here.
    command += "--shape images:3,64,64 --concurrency-range 4 -p 300 -s 999".split()
    libraries = {"LD_LIBRARY_PATH": str(Path(sysconfig.get_path("purelib"), "nvidia", "cuda_runtime", "lib"))}
    before = server.statistics("tiny")["inference_stats"]
    done = subprocess.run(
        [*command, "-f", tmp_path / "report.csv"],
        env=os.environ | libraries,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [report] = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert float(report["Inferences/Second"]) > 0
    assert float(report["Server Compute Infer"]) > 0
    after = server.statistics("tiny")["inference_stats"]
    assert after["success"]["count"] > before["success"]["count"]
    assert after["fail"] == before["fail"]


def test_the_client_in_the_docs(tmp_path):
    (snippet,) = blocks("docs/serving.md", "python")
    weights = SeededYoloV3(classes=3, width=4, depths=(1, 1, 1, 1, 1)).save(tmp_path)
    pliant("build", weights, "-o", tmp_path / "yolov3.pliant")
    names = {}
    with Server(tmp_path / "yolov3.pliant") as running:
        assert snippet.count("localhost:8000") == 1
        exec(snippet.replace("localhost:8000", f"localhost:{running.port}"), names)
    assert names["boxes"].shape == (1, 300, 4)
