"""Time pliant beside its peers in one run, taking turns, after checking that their outputs agree.

Examples: python bench/speed.py resnet50_1 yolov3_1
          python bench/speed.py --device cuda --accuracy
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import accuracy
import cases
from processes import CORES, Child, StageError, python_script
from workspace import Workspace, make_parser

FROM_ONNX, BUILT_IN, TUNED = "pliant", "pliant, built in", "pliant, tuned"
ONNX_PEERS, TORCH_PEERS = ["onnxruntime", "openvino"], ["compiled", "frozen"]
COLUMNS = ["Case", "Runtime", "Median, ms", "Ratio", "Difference", "Load, s", "First call, s", "Peak host memory, MB"]
TUNING_TIMEOUT = 60


@dataclass(frozen=True)
class Turn:
    """One contender's share of a round."""

    discarded: int
    least_runs: int
    seconds: float
    timeout: float
    pause: float
    """Lets the threads of the contender before stop spinning."""


GPU_TURN = Turn(discarded=10, least_runs=40, seconds=0.05, timeout=15, pause=0)
CPU_TURN = Turn(discarded=0, least_runs=1, seconds=0.7, timeout=600, pause=0.2)


@dataclass
class Contender:
    case: str
    name: str
    worker: Child | None = None
    """None once it has failed."""
    outputs: cases.Arrays = field(default_factory=dict)
    load_seconds: float = 0
    first_seconds: float = 0
    times: list[float] = field(default_factory=list)

    @property
    def is_pliant(self) -> bool:
        return self.name in (FROM_ONNX, BUILT_IN, TUNED)

    def fp32_outputs(self) -> cases.Arrays:
        exact = {name.removeprefix(cases.EXACT): y for name, y in self.outputs.items() if name.startswith(cases.EXACT)}
        return exact or self.outputs


class Race:
    def __init__(self, workspace: Workspace, options: argparse.Namespace) -> None:
        self.workspace = workspace
        self.peers: list[str] = options.peers or (TORCH_PEERS if workspace.on_gpu else ONNX_PEERS)
        self.threads: int = options.threads
        self.rounds: int = options.rounds
        self.tunes: bool = options.tuned
        self.steps_file: Path | None = options.steps
        self.turn = GPU_TURN if workspace.on_gpu else CPU_TURN
        self.rows: list[dict[str, Any]] = []
        self.failed = False

    def enter(self, case: str) -> list[Contender]:
        timed = cases.TIMED[case]
        cases.save_arrays(self.workspace.scratch / f"{case}.npz", cases.make_inputs(timed.shapes))
        names = [
            FROM_ONNX,
            *([BUILT_IN] if timed.model == "sam_encoder" else []),
            *([TUNED] if self.tunes else []),
            *self.peers,
        ]
        return [Contender(case, name) for name in names]

    def start_worker(self, contender: Contender) -> Child:
        space, name, model = self.workspace, contender.name, cases.TIMED[contender.case].model
        if name in ONNX_PEERS:
            return Child(name, python_script("peer_worker.py", name, space.exported(model), self.threads))
        if name in TORCH_PEERS:
            weights = "seeded" if space.seeded else "trained"
            command = python_script("peer_worker.py", name, model, space.device, space.precision, weights)
            threads = {"OMP_NUM_THREADS": str(1 if space.on_gpu else self.threads)}
            # More waits on the exports than on these compiles, so the exports go first.
            politely = ["nice", "-n", "5"] if space.on_gpu else []
            return Child(name, [*politely, *command], {**threads, "TORCHINDUCTOR_COMPILE_THREADS": "2"})
        source, graph = (space.sam_checkpoint(), "encoder") if name == BUILT_IN else (space.exported(model), "")
        # Stored tuning lives in the cache, and must not reach the rows that are not tuned.
        cache = {"XDG_CACHE_HOME": str(space.scratch / ("tuned" if name == TUNED else "default"))}
        return Child(
            name, [space.bin / "pliant_worker", source, graph, space.device, space.precision, self.threads], cache
        )

    def drop(self, contender: Contender, error: StageError) -> None:
        self.workspace.say(f"{contender.case}: FAILED: {error}")
        contender.worker = None
        self.failed = True

    def prepare(self, contender: Contender) -> None:
        """Loads, compiles and runs once."""
        try:
            contender.worker = self.start_worker(contender)
            deadline = self.workspace.deadline()
            contender.load_seconds = contender.worker.ask(deadline=deadline)["load_s"]
            start = time.perf_counter()
            self.run_once(contender, contender.worker, deadline)
            contender.first_seconds = time.perf_counter() - start
        except StageError as error:
            self.drop(contender, error)

    def run_once(self, contender: Contender, worker: Child, deadline: float) -> None:
        outputs = self.workspace.scratch / f"{contender.case} {contender.name}.npz"
        worker.ask("run", self.workspace.scratch / f"{contender.case}.npz", outputs, deadline=deadline)
        contender.outputs = cases.load_arrays(outputs)

    def tune(self, contender: Contender) -> None:
        if contender.worker is None or contender.name != TUNED:
            return
        deadline = time.monotonic() + TUNING_TIMEOUT
        try:
            contender.worker.ask("tune", deadline=deadline)
            self.run_once(contender, contender.worker, deadline)
        except StageError as error:
            self.drop(contender, error)

    def take_turn(self, contender: Contender) -> None:
        if contender.worker is None:
            return
        turn = self.turn
        time.sleep(turn.pause)
        try:
            reply = contender.worker.ask(
                "time", turn.least_runs, turn.seconds, deadline=time.monotonic() + turn.timeout
            )
            contender.times += reply["ms"][turn.discarded :]
        except StageError as error:
            self.drop(contender, error)

    def compare_outputs(self, contenders: list[Contender]) -> dict[str, float]:
        """Each contender's largest difference from the peers' fp32 outputs. Only pliant's can fail the run."""
        ready = [contender for contender in contenders if contender.worker]
        references = [peer.fp32_outputs() for peer in ready if not peer.is_pliant]
        differences = {}
        for contender in ready if references else []:
            difference = max(cases.relative_error(contender.outputs, reference) for reference in references)
            differences[contender.name] = difference
            if contender.is_pliant and difference > cases.TOLERANCES[self.workspace.precision]:
                self.workspace.say(f"{contender.case}: FAILED: {contender.name} differs by {difference:.1e}")
                self.failed = True
        return differences

    def time_case(self, contenders: list[Contender]) -> None:
        for contender in contenders:
            self.tune(contender)
        differences = self.compare_outputs(contenders)
        for _ in range(self.rounds):
            for contender in contenders:
                self.take_turn(contender)
        finished = [(c, c.worker, statistics.median(c.times)) for c in contenders if c.worker]
        fastest_peer = min((median for contender, _, median in finished if not contender.is_pliant), default=None)
        for contender, worker, median in finished:
            row = {
                "case": contender.case,
                "runtime": contender.name,
                "median_ms": median,
                "ratio": fastest_peer / median if fastest_peer and contender.is_pliant else None,
                "difference": differences.get(contender.name),
                "load_s": contender.load_seconds,
                "first_s": contender.first_seconds,
                "peak_bytes": worker.peak_bytes(),
            }
            self.rows.append(row)
            self.workspace.say(table_row(row))

    def write_steps(self, contender: Contender, destination: Path) -> None:
        if contender.worker is None or not contender.is_pliant:
            return
        table = self.workspace.scratch / "steps.txt"
        try:
            contender.worker.ask("steps", table, deadline=time.monotonic() + self.turn.timeout)
        except StageError as error:
            self.drop(contender, error)
            return
        with destination.open("a") as file:
            file.write(f"{contender.case}, {contender.name}\n{table.read_text()}\n")

    def run(self, names: list[str], checked_models: list[str]) -> None:
        """Prepares these cases and checks these models' accuracy, and times the cases once nothing else runs."""
        entries = [self.enter(name) for name in names]
        everyone = [contender for contenders in entries for contender in contenders]
        try:
            with ThreadPoolExecutor(len(everyone) + 1 if self.workspace.side_by_side else 1) as pool:
                checks = pool.submit(accuracy.check_models, self.workspace, checked_models) if checked_models else None
                list(pool.map(self.prepare, everyone))
            if checks and not all(checks.result()):
                self.failed = True
            if not self.rows:
                self.workspace.say(f"\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
            for contenders in entries:
                self.time_case(contenders)
            if self.steps_file:
                for contender in everyone:
                    self.write_steps(contender, self.steps_file)
        finally:
            for contender in everyone:
                if contender.worker:
                    contender.worker.close()


def table_row(row: dict[str, Any]) -> str:
    cells = [
        row["case"],
        row["runtime"],
        f"{row['median_ms']:.{3 if row['median_ms'] < 100 else 0}f}",
        "" if row["ratio"] is None else f"**{row['ratio']:.2f}**",
        "" if row["difference"] is None else f"{row['difference']:.1e}",
        f"{row['load_s']:.2f}",
        f"{row['first_s']:.2f}",
        f"{row['peak_bytes'] / 1e6:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"by default, those of these that suit the device: {', '.join(cases.TIMED)}"
    )
    parser.add_argument("--peers", nargs="+", choices=ONNX_PEERS + TORCH_PEERS, help="by default, the device's two")
    parser.add_argument("--threads", type=int, default=CORES, help="CPU threads for everyone (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime takes (default: %(default)s)")
    parser.add_argument(
        "--accuracy", nargs="*", choices=cases.CHECKED, help="run accuracy.py first, on all or on these"
    )
    parser.add_argument("--tuned", action="store_true", help="add a row for pliant after tuning at the same shapes")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the table's rows here too")
    parser.add_argument("--steps", type=Path, metavar="FILE", help="append the time of each of pliant's steps here")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in cases.TIMED]:
        parser.error(f"no case is named {unknown[0]}; the cases are {', '.join(cases.TIMED)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(options, Path(scratch))
        race = Race(workspace, options)
        names = list(dict.fromkeys(options.names or (cases.ON_THE_GPU if workspace.on_gpu else cases.ON_THE_CPU)))
        checked_models = [] if options.accuracy is None else list(dict.fromkeys(options.accuracy or cases.CHECKED))
        for number, group in enumerate([names] if workspace.side_by_side else [[name] for name in names]):
            race.run(group, checked_models if number == 0 else [])
            if options.json:
                options.json.write_text(json.dumps(race.rows, indent=1) + "\n")
    print(f"\nOn {workspace.device} in {workspace.precision}, in {workspace.elapsed():.0f} s. ", end="")
    print("A ratio is the faster peer's time over pliant's.")
    return 1 if race.failed else 0


if __name__ == "__main__":
    sys.exit(main())
