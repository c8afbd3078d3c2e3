"""AnyLabeling's calls on SAM's encoder and decoder, with one import changed. ONNX Runtime need not be installed.

Without files of your own, ViT-B is exported with seeded weights, which needs tests/python/requirements-full.txt.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import pliant.ort as onnxruntime


def segment(encoder_file: Path, decoder_file: Path, runtime: Any = onnxruntime) -> list[Any]:
    """The mask, its score and its coarse logits for a click and a box in a picture of noise."""
    providers = runtime.get_available_providers()
    encoder = runtime.InferenceSession(str(encoder_file), providers=providers)
    decoder = runtime.InferenceSession(str(decoder_file), providers=providers)
    for port in [*encoder.get_inputs(), *decoder.get_inputs()]:
        print(f"{port.name}: {port.type} {port.shape}")

    picture = np.random.default_rng(0).uniform(0, 255, (684, 1024, 3)).astype(np.float32)
    (embeddings,) = encoder.run(None, {encoder.get_inputs()[0].name: picture})
    prompts = {
        "image_embeddings": embeddings,
        "point_coords": np.array([[[400, 300], [127, 219], [592, 636], [0, 0]]], np.float32),
        "point_labels": np.array([[1, 2, 3, -1]], np.float32),
        "mask_input": np.zeros((1, 1, 256, 256), np.float32),
        "has_mask_input": np.zeros(1, np.float32),
        "orig_im_size": np.array(picture.shape[:2], np.float32),
    }
    return list(decoder.run(None, prompts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs=2, type=Path, metavar=("ENCODER", "DECODER"), help="your ONNX files")
    parser.add_argument("--save", type=Path, help="an .npz file for the decoder's outputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.files:
            from seeded_sam import export_pair, seeded_sam

            options.files = export_pair(seeded_sam(768, [64] * 12), Path(folder))
        masks, scores, logits = segment(*options.files)
    print(f"a mask of {masks.shape[2:]} with {int((masks > 0).sum())} pixels, and the score {scores[0, 0]:.3f}")
    if options.save:
        np.savez(options.save, masks=masks, scores=scores, logits=logits)


if __name__ == "__main__":
    main()
