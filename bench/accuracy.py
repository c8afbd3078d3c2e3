"""Check that one engine runs three shapes of each exported model, and agrees with ONNX Runtime on all.

Example: python bench/accuracy.py resnet50 yolov3 --device cpu
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cases import CHECKED, TOLERANCES, Arrays, load_arrays, make_inputs, relative_error, save_arrays, shapes_text
from processes import CORES, Child, StageError, python_script
from workspace import SHARED_THREADS, Workspace, make_parser

# Only the batch of these models is free. ONNX Runtime needs gigabytes and many seconds for each picture, so it runs
# three pictures one by one, and every batch is made of those.
BY_PICTURE = {"sam_encoder", "slimsam_encoder", "blip_vision"}
PICTURES_OF_BATCH = {1: [2], 2: [1, 0], 3: [0, 1, 2]}


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def reference_outputs(workspace: Workspace, model: str, folder: Path, inputs: list[Arrays]) -> list[Arrays]:
    threads = SHARED_THREADS if workspace.side_by_side else CORES
    command = python_script("peer_worker.py", "onnxruntime", workspace.exported(model), threads)
    deadline = workspace.deadline()
    outputs = []
    with Child("onnxruntime", command) as worker:
        worker.ask(deadline=deadline)
        for arrays in inputs:
            worker.ask("run", save_arrays(folder / "given.npz", arrays), folder / "wanted.npz", deadline=deadline)
            outputs.append(load_arrays(folder / "wanted.npz"))
    return outputs


def inputs_and_references(workspace: Workspace, model: str, folder: Path) -> tuple[list[Arrays], list[Arrays]]:
    if model not in BY_PICTURE:
        inputs = [make_inputs(shapes, seed) for seed, shapes in enumerate(CHECKED[model])]
        return inputs, reference_outputs(workspace, model, folder, inputs)
    pictures = [make_inputs(CHECKED[model][0], seed) for seed in range(3)]
    results = reference_outputs(workspace, model, folder, pictures)
    batches = [PICTURES_OF_BATCH[shapes["pixel_values"][0]] for shapes in CHECKED[model]]
    return (
        [joined([pictures[i] for i in batch]) for batch in batches],
        [joined([results[i] for i in batch]) for batch in batches],
    )


def measure_errors(workspace: Workspace, model: str) -> list[float]:
    folder = workspace.scratch / f"accuracy_{model}"
    folder.mkdir()
    inputs, references = inputs_and_references(workspace, model, folder)
    files = [save_arrays(folder / f"{i}.npz", arrays) for i, arrays in enumerate(inputs)]
    options = ["--device", workspace.device, "--precision", workspace.precision, "-o", folder / "got"]
    with Child("pliant", [workspace.bin / "pliant", "run", workspace.exported(model), *files, *options]) as child:
        child.finish(workspace.deadline())
    outputs = [load_arrays(folder / "got" / file.name) for file in files]
    return [relative_error(got, wanted) for got, wanted in zip(outputs, references, strict=True)]


def check_model(workspace: Workspace, model: str) -> bool:
    """Prints one line, and returns whether every error is within the tolerance."""
    try:
        errors = measure_errors(workspace, model)
    except StageError as error:
        workspace.say(f"accuracy {model}: FAILED: {error}")
        return False
    tolerance = TOLERANCES[workspace.precision]
    passed = max(errors) <= tolerance
    each = [f"{error:.1e} at {shapes_text(shapes)}" for error, shapes in zip(errors, CHECKED[model], strict=True)]
    verdict = "ok" if passed else f"FAILED, over {tolerance:.0e}"
    workspace.say(f"accuracy {model}: {verdict}: {'; '.join(each)}")
    return passed


def check_models(workspace: Workspace, models: list[str]) -> list[bool]:
    with ThreadPoolExecutor(len(models) if workspace.side_by_side else 1) as pool:
        return list(pool.map(lambda model: check_model(workspace, model), models))


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(CHECKED)}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CHECKED]:
        parser.error(f"no model is named {unknown[0]}; the models are {', '.join(CHECKED)}")
    with tempfile.TemporaryDirectory() as scratch:
        passed = check_models(Workspace(options, Path(scratch)), list(dict.fromkeys(options.names or CHECKED)))
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
