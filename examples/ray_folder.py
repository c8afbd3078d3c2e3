"""Segment, detect or caption a folder of pictures into Parquet, on a Ray cluster.

    ray start --head
    python examples/ray_folder.py caption photos/ captions/ --workers 8 --gpus 1
    python examples/ray_folder.py segment photos/ masks/ --boxes "[[127, 219, 592, 736]]"

Every node needs pliant[ray], and must see both folders and the model under the same paths.
"""

import argparse
import sys
from pathlib import Path

import ray

import pliant
import pliant.ray

TASKS = {"segment": pliant.ray.Segment, "detect": pliant.ray.Detect, "caption": pliant.ray.Caption}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("pictures", type=Path, help="a folder of pictures")
    parser.add_argument("output", type=Path, help="a new or empty folder for the Parquet files")
    parser.add_argument("--model", help="a file, a folder or a Hugging Face id (default: the task's own)")
    parser.add_argument("--boxes", help="for segment: the boxes in every picture (default: segment everything)")
    parser.add_argument("--address", default="auto", help="the cluster's (default: the one that runs here)")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    parser.add_argument("--cpus", type=float, default=1, help="for each worker")
    parser.add_argument("--batch", type=int, default=8, help="pictures that a worker takes at once")
    options = parser.parse_args()
    if options.boxes and options.task != "segment":
        parser.error("--boxes goes with segment")
    if options.workers < 1 or options.batch < 1:
        parser.error("--workers and --batch must be at least 1")
    if options.output.exists() and (not options.output.is_dir() or any(options.output.iterdir())):
        parser.error(f"{options.output} is not an empty folder, and old rows would be mixed with the new")
    return options


def main() -> int:
    options = parse_arguments()
    settings = {"boxes": options.boxes} if options.boxes else {}
    if options.model:
        model = Path(options.model)
        settings["model"] = str(model.resolve()) if model.exists() else options.model
    try:
        paths = pliant.list_pictures(options.pictures.resolve())
        ray.init(address=options.address)
    except (pliant.InputError, ConnectionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    # Only paths pass through Ray: each worker reads its own pictures. Ray runs a block again if its worker dies.
    blocks = -(-len(paths) // options.batch)
    pictures = ray.data.from_items([{"path": path} for path in paths], override_num_blocks=blocks)
    answers = pictures.map_batches(
        TASKS[options.task],
        fn_constructor_kwargs=settings,
        batch_size=options.batch,
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        num_cpus=options.cpus,
        num_gpus=options.gpus,
    )
    # Writing takes no core of its own, so that the workers may hold them all.
    answers.write_parquet(str(options.output.resolve()), ray_remote_args={"num_cpus": 0})
    return 0


if __name__ == "__main__":
    sys.exit(main())
