"""What keeps `pliant serve` safe: who may ask, its limits, slow clients, and stopping."""

import gzip
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import TINY_DETECTOR, assert_same, pliant, save_model
from serving import Reply, Server, encode, normal, parsed, scaling, wait_until

X = {"x": normal(1, 3)}
INFER = "/v2/models/twice/infer"


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply(response.status, response.headers, response.read())


def head(length, **headers):
    lines = [f"POST {INFER} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"]
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()


def waits_in_queue(server, count):
    return lambda: f'pending_request_count{{model="twice",version="1"}} {count}\n' in server.metrics().body.decode()


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    return save_model(scaling(), tmp_path_factory.mktemp("limits") / "twice.onnx")


@pytest.fixture(scope="module")
def server(twice):
    filling = parsed("(int64[2] size) => (float[h, w] y) { y = ConstantOfShape(size) }")
    limits = ["--max-body", 1, "--max-request-memory", 16, "--allow-host", "models.example"]
    with Server(twice, save_model(filling, twice.with_name("filling.onnx")), *limits) as running:
        yield running


def test_it_listens_on_loopback(server):
    assert all(address.startswith("http://127.0.0.1:") for address in (server.url, server.metrics_url))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9999"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "Models.example", "Origin": "https://models.example"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.example", "Origin": "http://127.0.0.1.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_pages_of_other_sites_are_refused(server, headers, status):
    assert server.get("/v2", headers).status == status


def test_a_refused_host_is_told_the_option(server):
    assert "--allow-host" in server.get("/v2", {"Host": "other.example"}).error(403)


def test_a_token_guards_all_but_the_health_checks(twice, tmp_path):
    (tmp_path / "token.txt").write_bytes(b"\xef\xbb\xbfsesame \r\n")
    with Server(twice, "--token-file", tmp_path / "token.txt") as server:
        assert "Authorization: Bearer" in server.infer("twice", X).error(401)
        for wrong in ("Bearer sesam", "Bearer sesamesesame", "Bearer ", "sesame"):
            assert server.get("/v2", {"Authorization": wrong}).status == 401
        right = {"Authorization": "bearer sesame"}
        assert server.post(INFER, encode(X, binary=False)[0], right).status == 200
        assert (server.metrics().status, server.metrics(right).status) == (401, 200)
        assert [server.get(f"/v2/health/{what}").status for what in ("live", "ready")] == [200, 200]
    assert "must hold one token" in pliant("serve", twice, env={"PLIANT_TOKEN": ""}, status=2).stderr


def test_a_body_over_the_limit_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        connection.sendall(head(2**40))
        assert "limit of 1048576 bytes" in read_reply(connection).error(413)
    assert server.infer("twice", {"x": normal(1_000_000, 3)}).status == 413
    assert server.post(INFER, iter([b" " * 300_000] * 4)).status == 413  # in chunks
    assert "unpacked" in server.post(INFER, gzip.compress(bytes(20 << 20)), {"Content-Encoding": "gzip"}).error(413)


def test_a_small_request_cannot_ask_for_much_memory(server):
    assert server.infer("filling", {"size": np.int64([100, 200])}).outputs()["y"].shape == (100, 200)
    refusal = server.infer("filling", {"size": np.int64([100_000, 100_000])}).error()
    assert "needs 38147 MB" in refusal
    assert "limit is 16 MB" in refusal


def test_http_as_other_clients_speak_it(server):
    body, _ = encode(X, binary=False)
    assert_same(server.post(INFER, iter([body[:9], body[9:]])).outputs(), {"y": 2 * X["x"]})
    assert server.request("HEAD", "/v2").headers["Content-Length"] == str(len(server.get("/v2?a=b+c").body))
    with server.connect() as connection, connection.makefile("rb") as replies:
        connection.sendall(head(len(body), Expect="100-continue"))
        assert replies.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body + head(len(body)) + body + b"GET /v2 HTTP/1.0\r\n\r\n")
        assert replies.read().count(b"HTTP/1.1 200 OK") == 3


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n", 400),
        (b"GET /v2/models/%zz HTTP/1.1\r\n\r\n", 400),
        (head("many"), 400),
        (head(0, Cookie="a" * 70_000), 431),
    ],
    ids=["TLS", "escape", "length", "header"],
)
def test_what_is_not_http_gets_an_error(server, sent, status):
    with server.connect() as connection:
        connection.sendall(sent)
        assert read_reply(connection).error(status)


def test_clients_that_stall_or_hang_up_block_nobody(server):
    body, _ = encode(X, binary=False)
    whole = head(len(body)) + body
    large, headers = encode({"size": np.int64([2000, 2000])})
    never_read = head(len(large), **headers).replace(b"twice", b"filling") + large
    connections = [server.connect() for _ in range(100)]
    for number, connection in enumerate(connections):
        connection.sendall(never_read if number < 3 else [b"", whole[:20], whole[:-5], whole][number % 4])
    for connection in connections[50:]:
        connection.close()
    assert_same(server.infer("twice", X).outputs(), {"y": 2 * X["x"]})
    connections[6].sendall(whole[-5:])
    assert read_reply(connections[6]).status == 200
    for connection in connections:
        connection.close()


def test_a_stalled_client_is_dropped(twice):
    with Server(twice, "--transfer-timeout", 0.2) as server, server.connect() as connection:
        connection.sendall(head(100) + b"{")
        assert connection.recv(1) == b""


def test_a_full_queue_and_a_long_wait_get_a_503(twice):
    with Server(twice, "--max-queue-delay", 50_000, "--max-queue-size", 1, "--max-batch-size", 2) as server:
        assert "timeout expired" in server.infer("twice", X, parameters={"timeout": 1000}).error(503)
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(server.infer, "twice", X)
            wait_until(waits_in_queue(server, 1))
            assert "maximum queue size" in server.infer("twice", X).error(503)
            server.process.terminate()
            assert waiting.result().status == 200
        server.process.wait(30)
    with Server(twice, "--max-queue-delay", 50_000, "--queue-timeout", 0.05) as server:
        assert "waited 0.05 s" in server.infer("twice", X).error(503)


def test_sigterm_drains(twice):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    body, _ = encode(X, binary=False)
    with Server(twice, "--max-queue-delay", 50_000) as server, server.connect() as idle, server.connect() as halfway:
        halfway.sendall(head(len(body)) + body[:9])
        with ThreadPoolExecutor() as pool:
            queued = pool.submit(server.infer, "twice", X)
            wait_until(waits_in_queue(server, 1))
            server.process.terminate()
            assert idle.recv(1) == b""
            assert is_closed()
            halfway.sendall(body[9:])
            for reply in (queued.result(), read_reply(halfway)):
                assert_same(reply.outputs(), {"y": 2 * X["x"]})
        assert server.process.wait(30) == 0


def test_a_port_in_use_is_named(server):
    ports = [("--http-port", server.port), *([("--grpc-port", server.grpc.split(":")[1])] if server.grpc else [])]
    for option, port in ports:
        words = {"--http-port": 0, "--grpc-port": "off", "--metrics-port": "off"} | {option: port}
        error = pliant("serve", TINY_DETECTOR, *(word for pair in words.items() for word in pair), status=2).stderr
        assert f"port {port} of 127.0.0.1: another program" in error
