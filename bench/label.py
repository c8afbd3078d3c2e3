"""Times `pliant label` in headless Chromium, with the real SAM ViT-B: opening a large folder, and a click.

bench/README.md has the method.
"""

import argparse
import contextlib
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright
from skimage import data

MOST_OPENING_MS = 1000
MOST_CLICK_MS = 150
OFFLINE = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# On the helmet, the suit, the face, the shuttle and the flag, as shares of the stage.
CLICKS = [(0.72, 0.8), (0.35, 0.65), (0.45, 0.25), (0.73, 0.3), (0.2, 0.3)]

# The page fills a mask in one colour and nothing else. A message posted in a frame arrives once that frame is drawn.
WATCH_MASKS = """
addEventListener("pointerup", (event) => (window.clicked = event.timeStamp), true);
const fill = CanvasRenderingContext2D.prototype.fill;
CanvasRenderingContext2D.prototype.fill = function (...words) {
  fill.apply(this, words);
  if (this.fillStyle !== "#2dd4bf" || !window.clicked) return;
  const { clicked } = window, channel = new MessageChannel();
  window.clicked = 0;
  channel.port1.onmessage = () => window.report(performance.now() - clicked);
  channel.port2.postMessage(0);
};
"""
WATCH_OPENING = """
window.opened = new Promise((resolve) => {
  const shows = (id) => document.getElementById(id)?.textContent;
  const look = () => (shows("zoom") && shows("progress-text") ? resolve(Date.now()) : requestAnimationFrame(look));
  look();
});
"""
LAST_REQUEST = "performance.getEntriesByType('resource').findLast(({ name }) => name.includes('api/outline')).duration"


@contextlib.contextmanager
def labelling(folder: Path, browser: Browser, options: argparse.Namespace) -> Iterator[tuple[Page, float]]:
    """The page, once it shows its list and first picture, and the milliseconds to that from the command's start."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(WATCH_MASKS + WATCH_OPENING)
    command = [options.bin / "pliant", "label", folder, "--port", "0", "--device", options.device]
    start = time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().split()[-1], wait_until="domcontentloaded")
            yield page, page.evaluate("window.opened") - 1000 * start
        finally:
            page.close()
            server.kill()


def opens_quickly(folder: Path, browser: Browser, options: argparse.Namespace) -> bool:
    Image.fromarray(data.astronaut()).resize((1600, 1600)).save(folder / "0.jpg")
    ring = [[800 + 300 * math.cos(step / 8), 800 + 300 * math.sin(step / 8)] for step in range(50)]
    labels = json.dumps({"shapes": [{"label": "ring", "points": ring}] * 3, "imageWidth": 1600, "imageHeight": 1600})
    for number in range(1, 10_000):
        (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
        if number % 2:
            (folder / f"{number}.json").write_text(labels)
    times = []
    for _ in range(5):
        with labelling(folder, browser, options) as (page, opening):
            start = time.perf_counter()
            page.wait_for_function("() => document.querySelectorAll('.count')[1]?.textContent === '3'", polling=50)
            times.append((opening, 1000 * (time.perf_counter() - start)))
    opening, surveying = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"10,000 pictures: open in {opening:.0f} ms; 5,000 label files have been read {surveying:.0f} ms later")
    return opening < MOST_OPENING_MS


def clicks_quickly(folder: Path, browser: Browser, options: argparse.Namespace, side: int, count: int) -> bool:
    """With more pictures than one, the others are being encoded meanwhile."""
    Image.fromarray(data.astronaut()).resize((side, side)).save(folder / "0.jpg")
    for number in range(1, count):
        (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
    with labelling(folder, browser, options) as (page, opening):
        page.wait_for_selector("#hint.busy")
        page.wait_for_selector("#hint:not(.busy)", timeout=600_000)
        stage = page.locator("#stage").bounding_box()
        assert stage
        drawn, requests = [], []
        for across, down in CLICKS * 4:
            page.evaluate("() => { window.drawn = new Promise((resolve) => (window.report = resolve)); }")
            page.mouse.click(stage["x"] + across * stage["width"], stage["y"] + down * stage["height"])
            drawn.append(page.evaluate("window.drawn"))
            requests.append(page.evaluate(LAST_REQUEST))
            page.keyboard.press("Escape")
            time.sleep(0.1)
    print(
        f"{side}x{side}{', encoding ahead' if count > 1 else ''}: open in {opening:.0f} ms; click to mask "
        f"{statistics.median(drawn):.0f} ms (slowest {max(drawn):.0f}), "
        f"of which the request {statistics.median(requests):.1f} ms"
    )
    return bool(statistics.median(drawn) < MOST_CLICK_MS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--bin", type=Path, default=Path(__file__).parent.parent / "build" / "bin")
    options = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("Chromium is missing: apt-get install chromium")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        passed = [opens_quickly(Path(tempfile.mkdtemp(dir=scratch)), browser, options)]
        for side, count in [(1600, 1), (1600, 8), (7072, 1)]:
            passed.append(clicks_quickly(Path(tempfile.mkdtemp(dir=scratch)), browser, options, side, count))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
