"""Times the request behind a click in `pliant label`, with no browser and a seeded SAM ViT-B, so with no network.

Example: python bench/label_request.py --device cuda
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import torch
from PIL import Image

from processes import BENCH, StageError
from task_segment import seeded_sam

MOST_MS_ON_GPU = 10
SIZES = [(1280, 720), (1600, 1600), (4000, 3000)]
CLICKS = [(0.72, 0.8), (0.35, 0.65), (0.45, 0.25), (0.73, 0.3), (0.2, 0.3)]


def post(server: HTTPConnection, route: str, **query: object) -> Any:
    server.request("POST", f"/api/{route}?{urlencode(query)}")
    response = server.getresponse()
    body = response.read().decode()
    if response.status != 200:
        raise StageError(f"{route} answered {response.status}: {body}")
    return json.loads(body)


def wait_until_encoded(server: HTTPConnection, picture: str) -> None:
    while (readiness := post(server, "prepare", picture=picture, wait=1))["state"] != "ready":
        if readiness["problem"]:
            raise StageError(readiness["problem"])


def time_clicks(server: HTTPConnection, picture: str, width: int, height: int) -> float:
    """The median of 20, after a round in which a GPU compiles its kernels and captures its graphs."""
    times, corners = [], 0
    for across, down in CLICKS * 5:
        start = time.perf_counter()
        answer = post(server, "outline", picture=picture, box=[], points=[[across * width, down * height]])
        times.append(1000 * (time.perf_counter() - start))
        corners += sum(map(len, answer["parts"]))
    if corners == 0:
        raise StageError(f"no click on {picture} gave an outline")
    median = statistics.median(times[len(CLICKS) :])
    print(f"{width}x{height}: {median:.1f} ms a request, for outlines of {corners / len(times):.0f} points", flush=True)
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--bin", type=Path, default=BENCH.parent / "build" / "bin", help="the folder of pliant")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = Path(scratch, "model"), Path(scratch, "pictures")
        torch.manual_seed(0)
        seeded_sam().save_pretrained(model)
        folder.mkdir()
        names = [f"{number}.jpg" for number in range(len(SIZES))]
        for name, size in zip(names, SIZES, strict=True):
            Image.radial_gradient("L").resize(size).convert("RGB").save(folder / name)
        command = [options.bin / "pliant", "label", folder, "--port", "0", "--device", options.device, "--model", model]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as label:
            try:
                assert label.stdout
                if not (greeting := label.stdout.readline()):
                    raise StageError("pliant label did not start")
                server = HTTPConnection(urlsplit(greeting.split()[-1]).netloc)
                for name in names:
                    wait_until_encoded(server, name)
                slowest = max(time_clicks(server, name, *size) for name, size in zip(names, SIZES, strict=True))
            except StageError as error:
                print(f"FAILED: {error}")
                return 1
            finally:
                label.kill()
    return 1 if options.device.startswith("cuda") and slowest >= MOST_MS_ON_GPU else 0


if __name__ == "__main__":
    sys.exit(main())
