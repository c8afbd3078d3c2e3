"""Downloading from the hub, and what can go wrong on the way."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import pliant
from injection import make_read_only, obeying_permissions
from mock_hub import COMMIT, MODEL_ID, etag, mock_hub
from tiny_blip import save_blip
from tiny_sam import checkpoint_files, seeded_weights

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"]:
        monkeypatch.delenv(name, raising=False)
    with mock_hub(checkpoint_files()) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint + "/")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1,127.0.0.2")
        monkeypatch.chdir(tmp_path)
        hub.cache = tmp_path / "home" / "hub"
        hub.folder = hub.cache / "models--someone--tiny-sam"
        hub.snapshot = hub.folder / "snapshots" / COMMIT
        hub.partial = hub.folder / "blobs" / f"{etag(WEIGHTS, hub.files[WEIGHTS])}.incomplete"
        yield hub


def load(model=MODEL_ID, status=0, **env):
    return pliant("inspect", model, status=status, env=env).stderr


def assert_cached(hub):
    assert (hub.folder / "refs" / "main").read_text() == COMMIT
    assert {path.name: path.read_bytes() for path in hub.snapshot.iterdir()} == hub.files
    for name, content in hub.files.items():
        assert str((hub.snapshot / name).readlink()) == f"../../blobs/{etag(name, content)}"
    assert len(list((hub.folder / "blobs").iterdir())) == len(hub.files)


def ranges_asked(hub):
    return [request.headers["Range"] for request in hub.requests if request.stored]


@pytest.mark.parametrize("shards", [1, 3])
def test_a_model_is_downloaded_once(hub, shards):
    hub.files = checkpoint_files(shards=shards) | {"preprocessor_config.json": b"{}"}
    load()
    assert_cached(hub)
    hub.requests.clear()
    load()
    load(HF_HUB_OFFLINE="1")
    load(HF_HOME="elsewhere", HF_HUB_CACHE=str(hub.cache))
    assert not hub.requests


def test_weights_that_were_cached_alone_get_their_vocabulary(hub, tmp_path):
    hub.files = {path.name: path.read_bytes() for path in save_blip(tmp_path / "blip").iterdir()}
    load()
    for name in set(hub.files) - {"config.json", WEIGHTS}:
        (hub.snapshot / name).unlink()
    load()
    assert_cached(hub)
    hub.requests.clear()
    load()
    assert not hub.requests


def test_a_large_file_shows_progress(hub):
    hub.files = checkpoint_files(seeded_weights() | {"ballast": np.zeros(500_000, np.float32)})
    messages = load()
    assert f"downloading {MODEL_ID}/{WEIGHTS} (2 MB)" in messages
    assert "100%" in messages


def test_offline_and_not_cached(hub):
    assert "HF_HUB_OFFLINE" in load(status=2, HF_HUB_OFFLINE="True")
    assert not hub.requests


def test_a_cut_download_carries_on(hub):
    hub.spoil = lambda content: content[:20_000]
    load()
    assert_cached(hub)
    assert ranges_asked(hub)[:3] == [None, "bytes=20000-", "bytes=40000-"]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_stalled_download_is_resumed_by_the_next_run(hub, takes_ranges):
    size = len(hub.files[WEIGHTS])
    hub.spoil = lambda content: content[:1000] if len(content) == size else b""
    assert f"stopped after 1000 of {size} bytes" in load(status=2)
    assert not (hub.snapshot / WEIGHTS).exists()
    hub.spoil, hub.takes_ranges = bytes, takes_ranges
    hub.requests.clear()
    load()
    assert_cached(hub)
    assert ranges_asked(hub) == ["bytes=1000-"]


def test_corrupt_bytes_never_enter_the_cache(hub):
    hub.spoil = lambda content: content[:-1] + b"!"
    assert "checksum" in load(status=2)
    assert len(list((hub.folder / "blobs").iterdir())) == 1
    hub.spoil = bytes
    load()
    assert_cached(hub)


def test_a_small_file_is_checked_too(hub):
    def swap_body(handler, name):
        if handler.command == "GET":
            handler.answer(200, body=b" " * len(hub.files[name]))
        return handler.command == "GET"

    hub.intercept = swap_body
    assert "config.json is corrupt" in load(status=2)


def test_a_damaged_cache_mends_itself(hub):
    hub.partial.parent.mkdir(parents=True)
    hub.partial.write_bytes(b"left by a crash")
    load()
    assert_cached(hub)
    (hub.snapshot / WEIGHTS).resolve().unlink()
    load()
    assert_cached(hub)
    (hub.folder / "refs" / "main").write_text("")
    load()
    assert_cached(hub)


def test_a_truncated_blob_says_what_to_delete(hub):
    load()
    (hub.snapshot / WEIGHTS).write_bytes(hub.files[WEIGHTS][:-10])
    message = load(status=2)
    assert "truncated" in message
    blob = (hub.snapshot / WEIGHTS).resolve()
    assert f"delete {blob} " in message
    blob.unlink()
    load()
    assert_cached(hub)


def test_a_damaged_config_says_what_to_delete(hub):
    load()
    config = (hub.snapshot / "config.json").resolve()
    config.write_bytes(hub.files["config.json"][:20])
    assert f"delete {config} " in load(status=2)


def test_a_changed_file_that_still_loads_is_kept_with_a_warning(hub):
    assert "warning" not in load()
    changed = hub.files[WEIGHTS][:-1] + b"!"
    (hub.snapshot / WEIGHTS).write_bytes(changed)
    assert f"warning: the cached {WEIGHTS} differs from what was downloaded" in load()
    assert (hub.snapshot / WEIGHTS).read_bytes() == changed


def test_a_whole_cache_is_not_blamed(hub):
    hub.files = checkpoint_files(dict(list(seeded_weights().items())[1:]))
    assert "delete" not in load(status=2)


@pytest.mark.parametrize(("fault", "status"), [("DISK_ROOM", 2), ("KILL_AFTER", -signal.SIGKILL)])
def test_a_download_that_could_not_be_written_carries_on(hub, faulty_system, fault, status):
    message = load(status=status, **faulty_system, **{fault: "30000"})
    assert fault == "KILL_AFTER" or f"cannot write {hub.partial}: No space left" in message
    assert not (hub.snapshot / WEIGHTS).exists()
    kept = hub.partial.stat().st_size
    load()
    assert_cached(hub)
    assert ranges_asked(hub) == [None, f"bytes={kept}-"]


def test_a_read_only_cache_serves_what_it_holds(hub):
    load()
    (hub.cache.parent / "token").touch(0)
    make_read_only(hub.cache)
    assert "no token is used" in pliant("inspect", MODEL_ID, **obeying_permissions()).stderr


def test_a_read_only_cache_takes_nothing_new(hub):
    hub.cache.mkdir(parents=True)
    make_read_only(hub.cache)
    assert "Permission denied; set HF_HOME" in pliant("inspect", MODEL_ID, status=2, **obeying_permissions()).stderr


def test_a_cache_that_cannot_be_written(hub, tmp_path):
    (tmp_path / "file").touch()
    assert "set HF_HOME" in load(status=2, HF_HOME=str(tmp_path / "file"))


def test_two_processes_share_one_download(hub):
    hub.spoil = lambda content: time.sleep(0.5) or content
    with ThreadPoolExecutor() as pool:
        for run in [pool.submit(load) for _ in range(3)]:
            run.result()
    assert_cached(hub)
    assert len(ranges_asked(hub)) == 1


def test_the_token_goes_to_the_hub_alone(hub):
    hub.token = "made-up"
    assert "needs a token in HF_TOKEN" in load(status=2)
    message = load(status=2, HF_TOKEN="mistyped")
    assert "does not open it (HTTP 401)" in message
    assert "mistyped" not in message
    hub.requests.clear()
    load(HF_TOKEN="made-up\r\n")
    sent = {(request.stored, request.headers["Authorization"]) for request in hub.requests}
    assert sent == {(False, "Bearer made-up"), (True, None)}


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (403, {"X-Error-Code": "GatedRepo"}, "gated"),
        (503, {}, "HTTP 503"),
        (200, {}, "does not answer as a Hugging Face hub does"),
        (200, {"X-Repo-Commit": COMMIT, "ETag": "../../escape"}, "does not answer as a Hugging Face hub does"),
        (302, {"Location": "/again"}, "redirected more than 10 times"),
        (302, {"Location": "file:///config.json"}, "is not an http or https address"),
        (None, {}, "cannot be reached"),
    ],
)
def test_bad_answers(hub, status, headers, words):
    hub.intercept = lambda handler, name: status is None or handler.answer(status, headers) is None
    assert words in load(status=2)
    assert not hub.cache.exists()


def test_a_model_without_safetensors(hub):
    del hub.files[WEIGHTS]
    assert f"has no {WEIGHTS}" in load(status=2)


def test_weights_of_an_unknown_family_are_not_downloaded(hub):
    hub.files["config.json"] = json.dumps({"model_type": "llama"}).encode()
    assert "'llama'" in load(status=2)
    assert {request.name for request in hub.requests} == {"config.json"}


def test_a_mistyped_path_is_reported_as_both(hub, tmp_path):
    (tmp_path / "models" / "sam-base").mkdir(parents=True)
    message = load("models/sam-bsae", status=2)
    for words in ["no file or folder 'models/sam-bsae'", "Hugging Face id", "HTTP 404", "did you mean 'sam-base'"]:
        assert words in message
    hub.requests.clear()
    for path in ["models/yolo.onnx", "./models/x", "a/b/c", "sam"]:
        assert "No such file" in load(path, status=2)
    assert not hub.requests


@pytest.fixture(scope="module")
def huggingface_hub():
    """It reads HF_ENDPOINT once, on import. That must not happen while the variable names the mock hub."""
    import huggingface_hub.constants

    return huggingface_hub


@pytest.mark.full
def test_huggingface_hub_and_pliant_find_each_others_files(huggingface_hub, hub, tmp_path):
    hf_hub_download, scan_cache_dir = huggingface_hub.hf_hub_download, huggingface_hub.scan_cache_dir
    load()
    assert hf_hub_download(MODEL_ID, WEIGHTS, cache_dir=hub.cache, local_files_only=True) == str(hub.snapshot / WEIGHTS)
    assert not scan_cache_dir(hub.cache).warnings
    for name in hub.files:
        hf_hub_download(MODEL_ID, name, cache_dir=tmp_path / "theirs", endpoint=hub.endpoint, token=False)
    load(HF_HUB_CACHE=str(tmp_path / "theirs"), HF_HUB_OFFLINE="1")
