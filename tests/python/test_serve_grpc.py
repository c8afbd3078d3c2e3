"""`pliant serve` over gRPC, with messages written out here. tests/clients has Triton's own client."""

import numpy as np
import pytest

from harness import save_model
from serving import Server, normal, scaling, wait_until

grpc = pytest.importorskip("grpc")

TOKEN = [("authorization", "Bearer sesame")]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def infer_request(x, model=b"twice", request_id=b"", raw=True):
    tensor = field(1, b"x") + field(2, b"FP32") + b"".join(field(3, size) for size in x.shape)
    contents = field(5, tensor) + field(7, x.tobytes()) if raw else field(5, tensor + field(5, field(6, x.tobytes())))
    return field(1, model) + field(3, request_id) + contents


def infer_response(y, request_id=b"", parameters=b""):
    tensor = field(1, b"y") + field(2, b"FP32") + field(3, b"".join(map(varint, y.shape)))
    head = field(1, b"twice") + field(2, b"1") + field(3, request_id) + parameters
    return head + field(5, tensor) + field(6, y.tobytes())


def start(folder, *words):
    server = Server(save_model(scaling(), folder / "twice.onnx"), *words)
    if server.grpc is None:
        with server:
            pytest.skip("the server was built without gRPC")
    return server


def method(channel, name):
    kind = channel.stream_stream if "Stream" in name else channel.unary_unary
    return kind(f"/inference.GRPCInferenceService/{name}")


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpc")
    (folder / "token").write_text("sesame")
    server = start(folder, "--token-file", folder / "token", "--max-body", 1)
    with server, grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("rows", [1, 50_000])
def test_an_inference(channel, raw, rows):
    x = normal(rows, 3)
    assert method(channel, "ModelInfer")(infer_request(x, raw=raw), metadata=TOKEN) == infer_response(2 * x)


@pytest.mark.parametrize(
    ("name", "message", "code", "words"),
    [
        ("ModelInfer", infer_request(normal(1, 4)), "INVALID_ARGUMENT", "'x' cannot be 1x4"),
        ("ModelInfer", infer_request(normal(1, 3))[:-1], "INVALID_ARGUMENT", "truncated"),
        ("ModelInfer", infer_request(normal(1, 3)) + field(7, b""), "INVALID_ARGUMENT", "2 raw_input_contents"),
        ("ModelInfer", infer_request(normal(1, 3), b"\xff" * 9000), "NOT_FOUND", "unknown model"),
        ("ModelInfer", infer_request(normal(100_000, 3)), "RESOURCE_EXHAUSTED", "larger than max"),
        ("ModelConfig", field(1, 7), "INVALID_ARGUMENT", "damaged"),
        ("RepositoryModelLoad", field(2, b"twice"), "PERMISSION_DENIED", "explicit"),
        ("CudaSharedMemoryRegister", b"", "UNIMPLEMENTED", "no method 'CudaSharedMemoryRegister'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_has_its_code(channel, name, message, code, words):
    with pytest.raises(grpc.RpcError) as refusal:
        method(channel, name)(message, metadata=TOKEN)
    assert (refusal.value.code().name, words in refusal.value.details()) == (code, True), refusal.value


def test_only_health_checks_need_no_token(channel):
    assert method(channel, "ServerLive")(b"") == method(channel, "ServerReady")(b"") == field(1, 1)
    for metadata in ([], [("authorization", "Bearer barley")]):
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            method(channel, "ModelInfer")(infer_request(normal(1, 3)), metadata=metadata)


def test_a_stream_answers_in_order_and_outlives_a_refusal(channel):
    sent = [normal(1 + n % 40, 4 if n % 10 == 0 else 3, seed=n) for n in range(600)]
    requests = [infer_request(x, request_id=b"%d" % n) for n, x in enumerate(sent)]
    answers = method(channel, "ModelStreamInfer")(iter(requests), metadata=TOKEN)
    final = field(4, field(1, b"triton_final_response") + field(2, field(1, 1)))
    for n, (x, answer) in enumerate(zip(sent, answers, strict=True)):
        if n % 10 == 0:
            assert b"cannot be" in answer and answer.endswith(field(2, field(3, b"%d" % n)))
        else:
            assert answer == field(2, infer_response(2 * x, b"%d" % n, final))


def test_sigterm_answers_the_calls_that_have_come_and_forgets_a_cancelled_one(tmp_path):
    x = np.ones((1, 3), np.float32)
    server = start(tmp_path, "--max-queue-delay", 50_000)
    with server, grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as opened:
        kept, cancelled = (method(opened, "ModelInfer").future(infer_request(x)) for _ in range(2))
        wait_until(lambda: b'pending_request_count{model="twice",version="1"} 2' in server.metrics().body)
        cancelled.cancel()
        server.process.terminate()
        assert kept.result() == infer_response(2 * x)
        assert server.process.wait(30) == 0
