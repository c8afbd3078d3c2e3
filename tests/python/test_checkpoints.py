"""Files that PyTorch itself saved give the masks of the same weights in safetensors."""

import argparse
import json
import os
import zipfile

import numpy as np
import pytest
from PIL import Image

from harness import pliant, pliant_json
from tiny_sam import checkpoint_files, save_checkpoint, seeded_weights

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(tmp_path / "safe")
    save_checkpoint(tmp_path / "sam", {"config.json": checkpoint_files()["config.json"]})
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)).save("a.png")


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def weights(torch):
    return {name: torch.from_numpy(array) for name, array in seeded_weights().items()}


BIN = "sam/pytorch_model.bin"


def assert_same_masks():
    words = ["segment", "a.png", "--boxes", "12,21,59,43", "--device", "reference", "--model"]
    assert pliant_json(*words, "sam") == pliant_json(*words, "safe")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_both_formats_in_every_protocol(torch, weights, zipped, protocol):
    torch.save(weights, BIN, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    assert_same_masks()


@pytest.mark.parametrize("zipped", [True, False])
def test_views_parameters_and_other_types(torch, weights, zipped):
    flat = torch.cat([weight.flatten() for weight in weights.values()]).split([w.numel() for w in weights.values()])

    def annotated(weight):
        weight.note = "kept beside the values"
        return weight

    forms = [
        lambda weight: weight,
        lambda weight: weight.transpose(0, -1).contiguous().transpose(0, -1),
        lambda weight: weight.half(),
        lambda weight: weight.bfloat16(),
        lambda weight: weight.double(),
        torch.nn.Parameter,
        annotated,
        lambda weight: annotated(torch.nn.Parameter(weight)),
    ]
    parts = zip(weights.items(), flat, strict=True)
    saved = {name: forms[i % len(forms)](part.view(weight.shape)) for i, ((name, weight), part) in enumerate(parts)}
    torch.save(saved | {"steps": torch.tensor(7)}, BIN, _use_new_zipfile_serialization=zipped)
    assert_same_masks()


@pytest.mark.parametrize(("key", "prefix"), [("state_dict", "module."), ("model", "_orig_mod.")])
def test_a_trainers_checkpoint(torch, weights, key, prefix):
    rest = {"args": argparse.Namespace(rate=0.1), "history": np.arange(3.0), "seed": 2**80, "loss": float("nan")}
    rest["optimizer"] = {"state": {0: {"momentum": torch.eye(3).to_sparse()}}}
    torch.save({**rest, key: {prefix + name: weight for name, weight in weights.items()}}, BIN)
    assert_same_masks()


def test_shards(torch, weights, tmp_path):
    places = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(weights)}
    for shard in set(places.values()):
        torch.save({name: weights[name] for name in weights if places[name] == shard}, f"sam/{shard}")
    (tmp_path / f"{BIN}.index.json").write_text(json.dumps({"weight_map": places}))
    assert_same_masks()


def test_an_archive_that_was_compressed_again(torch, weights):
    torch.save(weights, "plain.pt")
    with zipfile.ZipFile("plain.pt") as plain, zipfile.ZipFile(BIN, "w", zipfile.ZIP_DEFLATED) as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    assert_same_masks()


def test_nothing_in_a_pickle_is_run(torch, weights, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    torch.save({"state_dict": weights, "hook": MakesAFolder()}, BIN)
    assert_same_masks()
    assert not (tmp_path / "made").exists()
    torch.load(BIN, weights_only=False)
    assert (tmp_path / "made").exists()


def complaint():
    return pliant("inspect", "model.pth", status=2).stderr


@pytest.mark.parametrize("zipped", [True, False])
def test_a_cut_download(torch, weights, zipped, tmp_path):
    torch.save(weights, "model.pth", _use_new_zipfile_serialization=zipped)
    os.truncate("model.pth", (tmp_path / "model.pth").stat().st_size - 100)
    assert "truncated" in complaint()


@pytest.mark.filterwarnings("ignore")
def test_files_that_hold_something_else(torch):
    layer = torch.nn.Sequential(torch.nn.Linear(2, 2))
    torch.jit.save(torch.jit.trace(layer, torch.zeros(2)), "model.pth")
    assert "TorchScript" in complaint()
    torch.save({"backbone.weight": torch.zeros(2), "fc.bias": torch.zeros(2)}, "model.pth")
    assert "expected the weights of SAM" in complaint()
    assert "found 2 weights of another architecture, under names such as 'backbone' and 'fc'" in complaint()
    torch.save(layer.to("meta").state_dict(), "model.pth")
    assert "the weight '0.weight': it was saved from the 'meta' device" in complaint()
