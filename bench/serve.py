"""Measure `pliant serve` on loopback. Exits 1 if an answer is wrong or memory grows.

overhead  what the server adds to a small request
soak      64 clients, mixed shapes and one bad request in ten, beside clients that stall or hang up
batching  ResNet-50 under 64 clients, with and without batching, beside `pliant bench`
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from processes import CORES, Child, StageError
from serve_client import Client, inference, only_output, post, serving
from workspace import Workspace, make_parser

CLIENTS = 64
MOST_GROWTH = 4 << 20
WEIGHT, TABLE = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32) / 4
PICTURE = (3, 224, 224)


def save_small_model(folder: Path) -> Path:
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17]>
        small (float[n, tokens, 16] x, int64[n, tokens] at) => (float[n, tokens, 16] y) {
          product = MatMul(x, weight) row = Gather(table, at) sum = Add(product, row) y = Relu(sum)
        }""")
    model.graph.initializer.extend([numpy_helper.from_array(WEIGHT, "weight"), numpy_helper.from_array(TABLE, "table")])
    onnx.save(model, folder / "small.onnx")
    return folder / "small.onnx"


def device_options(workspace: Workspace, precision: str | None = None) -> list[str]:
    return ["--device", workspace.device, "--precision", precision or workspace.precision]


def bench_ms(workspace: Workspace, model: Path, *options: str) -> float:
    command = [str(workspace.bin / "pliant"), "bench", str(model), *options, "--json"]
    return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["median_ms"])


def overhead(workspace: Workspace, _: argparse.Namespace) -> None:
    model, options = save_small_model(workspace.scratch), device_options(workspace, "fp32")
    request = inference({"x": np.ones((1, 4, 16), np.float32), "at": np.ones((1, 4), np.int64)})
    times = []
    with serving(workspace.bin / "pliant", model, options) as (_server, port):
        client = Client(port)
        for _round in range(6000):
            start = time.perf_counter()
            status, body = client.ask(request)
            times.append(1000 * (time.perf_counter() - start))
            if status != 200:
                raise StageError(body.decode())
    alone = bench_ms(workspace, model, "--shape", "x=1x4x16", "--shape", "at=1x4", *options)
    median, slow = statistics.median(times[1000:]), statistics.quantiles(times[1000:], n=100)[98]
    print(
        f"overhead: a round trip takes {median:.3f} ms at the median and {slow:.3f} ms at the 99th percentile, "
        f"and the model alone {alone:.3f} ms: the server and the client add {median - alone:.3f} ms"
    )


def ask_and_check(client: Client, number: int) -> bool:
    """Each request has contents of its own. The bad ones fail in turn in the parser, the contract and the run."""
    random = np.random.default_rng(number)
    shape = (int(random.integers(1, 4)), int(random.integers(1, 6)))
    x, at = random.standard_normal((*shape, 16), np.float32), random.integers(0, 16, shape)
    if number % 10 > 0:
        status, body = client.ask(inference({"x": x, "at": at}))
        wanted = np.maximum(x @ WEIGHT + TABLE[at], 0)
        return status == 200 and (y := only_output(body)).shape == wanted.shape and abs(y - wanted).max() < 1e-4
    request, words = [
        (post(b'{"inputs": [', 12), b"not JSON"),
        (inference({"x": x[..., :15], "at": at}), b"'x' cannot be"),
        (inference({"x": x, "at": at + 16}), b"Gather"),
    ][number // 10 % 3]
    status, body = client.ask(request)
    return status == 400 and words in body


def misbehave(port: int, done: threading.Event) -> None:
    """Keeps 32 clients stalled in the middle of a request, and hangs up on one of them 50 times a second."""
    request = inference({"x": np.ones((1, 4, 16), np.float32), "at": np.ones((1, 4), np.int64)})
    stalled: list[Client] = []
    for length in itertools.cycle([10, len(request) - 10, len(request)]):
        stalled.append(Client(port))
        stalled[-1].socket.sendall(request[:length])
        if len(stalled) > 32:
            stalled.pop(0).socket.close()
            if done.wait(0.02):
                return


def soak(workspace: Workspace, options: argparse.Namespace) -> None:
    numbers, done, resident = itertools.count(1), threading.Event(), {}

    def client_loop(server: Child, port: int) -> int:
        client, wrong = Client(port), 0
        while (number := next(numbers)) <= options.requests:
            wrong += not ask_and_check(client, number)
            if number % (options.requests // 5) == 0:
                resident[number] = server.resident_bytes()
        return wrong

    model = save_small_model(workspace.scratch)
    with serving(workspace.bin / "pliant", model, device_options(workspace, "fp32")) as (server, port):
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            misbehaving, start = pool.submit(misbehave, port, done), time.monotonic()
            try:
                wrong = sum(pool.map(client_loop, [server] * CLIENTS, [port] * CLIENTS))
            finally:
                done.set()
            misbehaving.result()
        counts = Client(port).statistics()
    sizes = [size for _, size in sorted(resident.items())]
    print(
        f"soak: {options.requests} requests in {time.monotonic() - start:.0f} s, {wrong} wrong answers, "
        f"{counts['inference_stats']['success']['count'] / counts['execution_count']:.1f} requests a run; "
        f"resident MB after each fifth: {', '.join(f'{size / 2**20:.1f}' for size in sizes)}"
    )
    if wrong or sizes[-1] - sizes[0] > MOST_GROWTH:
        raise StageError("the soak failed")


def picture(number: int) -> dict[str, Any]:
    return {"input": np.random.default_rng(number).standard_normal((1, *PICTURE), np.float32)}


def keep_asking(port: int, numbers: range, until: float) -> dict[int, bytes]:
    """A client for each number, with a picture of its own. Gives each one's last answer."""

    def client_loop(number: int) -> bytes:
        client, request = Client(port), inference(picture(number))
        while True:
            status, body = client.ask(request)
            if status != 200:
                raise StageError(body.decode())
            if time.monotonic() > until:
                return body

    with ThreadPoolExecutor(len(numbers)) as pool:
        return dict(zip(numbers, pool.map(client_loop, numbers), strict=True))


def throughput(port: int, seconds: float) -> tuple[float, float, dict[int, bytes]]:
    """Pictures a second and in a run, after as long a warm-up, and the clients' last answers."""
    processes, watcher = max(1, min(8, CORES // 2)), Client(port)
    with ProcessPoolExecutor(processes) as pool:
        until = time.monotonic() + 2 * seconds
        groups = [pool.submit(keep_asking, port, range(first, CLIENTS, processes), until) for first in range(processes)]
        marks = []
        for pause in (seconds, 0.9 * seconds):
            time.sleep(pause)
            marks.append(watcher.statistics())
        answers = {number: body for group in groups for number, body in group.result().items()}
    # The server's own times of the two last runs, so that no batch is counted in part.
    pictures, runs, ms = (
        marks[1][key] - marks[0][key] for key in ("inference_count", "execution_count", "last_inference")
    )
    if runs == 0 or marks[0]["execution_count"] == 0:
        raise StageError("too few runs ended: give more --seconds")
    return 1000 * pictures / ms, pictures / runs, answers


def batching(workspace: Workspace, options: argparse.Namespace) -> None:
    model, device = workspace.exported("resnet50"), device_options(workspace)
    rates, answers = [], []
    for most in (1, options.batch):
        words = [*device, "--max-batch-size", most, "--instances", options.instances, "--queue-timeout", 300]
        with serving(workspace.bin / "pliant", model, words) as (_server, port):
            rate, size, last = throughput(port, options.seconds)
        alone = bench_ms(workspace, model, "--shape", "x".join(map(str, (round(size), *PICTURE))), *device)
        print(
            f"batching: with --max-batch-size {most}, {rate:.1f} pictures/s in runs of {size:.1f}; "
            f"pliant bench at a batch of {round(size)} gives {1000 * round(size) / alone:.1f}"
        )
        rates.append(rate)
        answers.append(np.stack([only_output(last[number]) for number in range(CLIENTS)]))
    difference = abs(answers[1] - answers[0]).max() / abs(answers[0]).max()
    print(f"batching: {rates[1] / rates[0]:.2f} times the throughput; the answers differ by {difference:.1e}")
    if not difference <= (5e-4 if workspace.precision == "fp32" else 1e-2):
        raise StageError("batching changed the answers")


def main() -> int:
    parts = {"overhead": overhead, "soak": soak, "batching": batching}
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all three")
    parser.add_argument("--requests", type=int, default=100_000, help="of the soak (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=8, help="of each throughput (default: %(default)s)")
    parser.add_argument("--batch", type=int, default=32, help="the largest batch (default: %(default)s)")
    parser.add_argument("--instances", type=int, default=1, help="of ResNet-50 (default: %(default)s)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(options, Path(scratch))
        for name in options.parts or parts:
            try:
                parts[name](workspace, options)
            except StageError as error:
                print(f"{name}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
