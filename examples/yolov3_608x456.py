"""YOLOv3 takes a picture of 608 rows and 456 columns, which its layers cannot join: python yolov3_608x456.py [MODEL]

MODEL is your .weights file beside its .cfg, or your mmdetection checkpoint. Without it the weights are seeded.
`pliant` must be on the path.
"""

import json
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from seeded_yolov3 import SeededYoloV3


def pliant(*words: object, status: int = 0) -> None:
    command = ["pliant", *map(str, words)]
    print("\n$", *command, flush=True)
    if subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode != status:
        sys.exit(1)


def post(address: str, width: int) -> int:
    """Sends a black picture as Triton's clients do. Returns the answer's status."""
    pixels = {"name": "input", "datatype": "FP32", "shape": [1, 3, 608, width], "data": [0] * (3 * 608 * width)}
    connection = HTTPConnection(address)
    connection.request("POST", "/v2/models/yolov3/infer", json.dumps({"inputs": [pixels]}))
    answer = connection.getresponse()
    print(f"width {width}: {answer.status}", json.load(answer).get("error", answer.reason).splitlines()[0])
    return answer.status


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    model = sys.argv[1] if len(sys.argv) > 1 else SeededYoloV3().save(folder)
    engine, picture = folder / "yolov3.pliant", folder / "picture.png"
    blocks = np.random.default_rng(0).integers(0, 256, (16, 12, 3), np.uint8)
    Image.fromarray(blocks).resize((456, 608), Image.Resampling.NEAREST).save(picture)

    # There is no profile to write, and NMS is inside the engine.
    pliant("build", model, "-o", engine)
    # The refusal names the node, both sizes, the rule and the nearest widths.
    pliant("check", engine, "--shape", "1x3x608x456", status=1)
    # `detect` pads by itself, and gives boxes in the picture's own pixels.
    pliant("detect", picture, "--model", engine, "--size", 0, "--max-objects", 5, "-v")

    # A server refuses the same width, and lives to answer the next request.
    serve = ["pliant", "serve", str(engine), "--http-port=0", "--grpc-port=off", "--metrics-port=off", "--json"]
    print("\n$", *serve, flush=True)
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            address = urlsplit(json.loads(server.stdout.readline())["http"]).netloc
            statuses = [post(address, 456), post(address, 473)]
        finally:
            server.terminate()
    sys.exit(0 if statuses == [400, 200] else 1)
