"""pliant.ort against the real ONNX Runtime: the same calls must give the same answers."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node, set_model_props
from packaging.version import Version

import harness
import pliant
import pliant.ort
from harness import ROOT, TINY_DETECTOR, assert_same, load_npz, make_model, port, save_model

CPU = ["CPUExecutionProvider"]
X = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
FEED = {"x": X, "pick": np.array([2, 0])}
both_runtimes = pytest.mark.parametrize("runtime", [onnxruntime, pliant.ort], ids=["real", "stand-in"])


@pytest.fixture
def model(tmp_path):
    """Its ports are not in alphabetical order."""
    nodes = [make_node("Relu", ["x"], ["relu"]), make_node("Gather", ["x", "pick"], ["picked"])]
    nodes.append(make_node("Greater", ["x", "relu"], ["flags"]))
    inputs = [port("x", ["rows", 3]), port("pick", [None], np.int64)]
    made = make_model(
        nodes, inputs, [port("relu", ["rows", 3]), port("picked", [None, 3]), port("flags", ["rows", 3], bool)]
    )
    set_model_props(made, {"names": "{0: 'pêche'}"})
    return save_model(made, tmp_path / "modèle 1.onnx")


def by_place(arrays):
    return dict(enumerate(arrays))


def without_onnxruntime(folder):
    """The environment of a process in which importing it fails."""
    (folder / "onnxruntime.py").write_text("raise ModuleNotFoundError('onnxruntime is not installed')")
    return harness.PACKAGE_ENV | {"PYTHONPATH": f"{folder}:{harness.PACKAGE_ENV['PYTHONPATH']}"}


@pytest.mark.parametrize(
    "source", [str, lambda path: path, lambda path: path.read_bytes()], ids=["str", "path", "bytes"]
)
def test_a_session_describes_and_runs_a_model(model, source):
    real, ours = (runtime.InferenceSession(source(model), providers=CPU) for runtime in (onnxruntime, pliant.ort))
    for ports in ("get_inputs", "get_outputs"):
        wanted, got = ([(p.name, p.type, p.shape) for p in getattr(session, ports)()] for session in (real, ours))
        assert got == wanted
    assert ours.get_modelmeta().custom_metadata_map == real.get_modelmeta().custom_metadata_map
    assert (ours.get_providers(), ours.get_provider_options()) == (real.get_providers(), real.get_provider_options())
    for names in (None, [], ["flags", "relu"]):
        assert_same(by_place(ours.run(names, FEED)), by_place(real.run(names, FEED)))


@pytest.mark.parametrize("feed", [{"x": X.tolist(), "pick": [1]}, {"x": X[::-2], "pick": np.arange(2)[::-1]}])
def test_lists_and_strided_arrays_are_inputs(model, feed):
    got, wanted = (
        runtime.InferenceSession(model, providers=CPU).run(None, feed) for runtime in (pliant.ort, onnxruntime)
    )
    assert_same(by_place(got), by_place(wanted))


def test_options_are_taken_and_threads_share_a_session():
    options = pliant.ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = pliant.ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    ours = pliant.ort.InferenceSession(TINY_DETECTOR, options, pliant.ort.get_available_providers())
    real = onnxruntime.InferenceSession(TINY_DETECTOR, providers=CPU)
    feeds = [{"images": np.random.default_rng(side).random((1, 3, 32, side), np.float32)} for side in (32, 64, 96) * 3]
    with ThreadPoolExecutor(3) as pool:
        for feed, got in zip(feeds, pool.map(lambda feed: ours.run(None, feed), feeds), strict=True):
            assert_same(by_place(got), by_place(real.run(None, feed)))


def test_a_provider_that_is_missing_only_warns(model):
    with pytest.warns(UserWarning, match="'CoreMLExecutionProvider' is passed over") as caught:
        session = pliant.ort.InferenceSession(model, providers=[("CoreMLExecutionProvider", {"a": 1}), *CPU])
    assert (session.get_providers(), caught[0].filename) == (CPU, __file__)


def test_tensorrts_provider_takes_a_gpu_if_there_is_one(model, backends):
    options = [{"trt_fp16_enable": True, "trt_profile_min_shapes": "x:1x3"}, {}]
    with warnings.catch_warnings(record=True, action="always") as caught:
        session = pliant.ort.InferenceSession(model, None, ["TensorrtExecutionProvider", *CPU], options)
    found = session.engine.device, session.engine.precision, len(caught)
    assert found == (("cuda:0", "fp16", 0) if backends["cuda"]["usable"] else ("cpu", "fp32", 1))


def test_pliants_provider_sets_the_device_and_the_precision(model):
    session = pliant.ort.InferenceSession(model, providers=CPU)
    session.set_providers([("PliantExecutionProvider", {"device": "reference", "precision": "bf16"})])
    assert (session.engine.device, session.engine.precision) == ("reference", "bf16")
    assert session.get_providers() == ["PliantExecutionProvider", *CPU]


@both_runtimes
def test_bound_outputs_are_written_in_place_or_allocated(model, runtime):
    session = runtime.InferenceSession(model, providers=CPU)
    x, relu = X.copy(), np.zeros_like(X)
    pick = runtime.OrtValue.ortvalue_from_numpy(np.array([2, 0]))
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("pick", pick)
    binding.bind_output("picked")
    binding.bind_output("relu", "cpu", 0, np.float32, relu.shape, relu.ctypes.data)
    for rows in ([2, 0], [1, 3]):
        x *= -1
        pick.update_inplace(np.array(rows))
        session.run_with_iobinding(binding)
        assert_same(by_place([*binding.copy_outputs_to_cpu(), relu]), by_place([x[rows], x.clip(0), x.clip(0)]))
    picked = binding.get_outputs()[0]
    assert (picked.shape(), picked.data_type(), picked.device_name()) == ([2, 3], "tensor(float)", "cpu")


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X}, "'pick'"),
        (None, FEED | {"y": X}, "'y'"),
        (None, FEED | {"x": X.astype(np.float64)}, "float64"),
        (None, FEED | {"x": X.T}, "'x' cannot be 3x4"),
        (["rely"], FEED, "no output 'rely'"),
    ],
)
def test_a_wrong_call_raises_and_the_session_lives(model, names, feed, message):
    session = pliant.ort.InferenceSession(model)
    with pytest.raises(ValueError, match=message):
        session.run(names, feed)
    np.testing.assert_array_equal(session.run(["relu"], FEED)[0], X.clip(0))


@pytest.mark.parametrize(
    ("source", "providers", "message"),
    [
        ("models/sam", None, "cannot open"),
        (b"\x08\x07 not a model", None, "it is damaged"),
        (TINY_DETECTOR, [("TensorrtExecutionProvider", {"trt_int8_enable": True})], "trt_int8_enable is not supported"),
        (TINY_DETECTOR, [("PliantExecutionProvider", {"precison": "fp16"})], "no options .'precison'"),
    ],
)
def test_a_session_that_cannot_be_made(source, providers, message):
    with pytest.raises(pliant.InputError, match=message):
        pliant.ort.InferenceSession(source, providers=providers)


def test_it_runs_with_no_onnxruntime(model, tmp_path):
    feed = {"x": [[-1, 2, 3]], "pick": [0]}
    code = f"import sys, pliant.ort; print(pliant.ort.InferenceSession(sys.argv[1]).run(['relu'], {feed}))"
    printed = subprocess.check_output([sys.executable, "-c", code, model], env=without_onnxruntime(tmp_path), text=True)
    assert "[[0., 2., 3.]]" in printed


@pytest.mark.full
def test_anylabelings_calls_on_sam(tmp_path):
    from anylabeling_sam import segment
    from seeded_sam import export_pair, seeded_sam

    files = export_pair(seeded_sam(192, [16] * 3), tmp_path)
    command = [
        sys.executable,
        ROOT / "examples" / "anylabeling_sam.py",
        "--files",
        *files,
        "--save",
        tmp_path / "got.npz",
    ]
    subprocess.run(command, env=without_onnxruntime(tmp_path), check=True)
    wanted = dict(zip(["masks", "scores", "logits"], segment(*files, onnxruntime), strict=True))
    assert_same(load_npz(tmp_path / "got.npz"), wanted, tolerance=1e-4)


@both_runtimes
def test_the_calls_that_scripts_make_around_a_session(model, runtime):
    assert Version(runtime.__version__) >= Version("1.21")  # the usual test before preload_dlls
    runtime.preload_dlls(cuda=False, cudnn=False)
    runtime.disable_telemetry_events()
    runtime.set_seed(0)
    session = runtime.InferenceSession(model, providers=CPU)
    session.disable_fallback()
    session.enable_fallback()
    np.testing.assert_array_equal(session.run(["relu"], FEED)[0], X.clip(0))
    assert session.end_profiling() == ""
