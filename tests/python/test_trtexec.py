"""`pliant trtexec`, read as scripts read trtexec, and trtexec's lines pasted into `pliant check`."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import PROGRAM, TINY_DETECTOR, assert_same, make_model, onnxruntime_outputs, pliant, port, save_model

MODEL = f"--onnx={TINY_DETECTOR}"
SHAPES = "--shapes=images:1x3x64x96"
BRIEFLY = ["--warmUp=0", "--duration=0", "--device=cpu"]


def trtexec(*words, status=0):
    done = pliant("trtexec", *BRIEFLY, *words, status=status)
    assert done.stdout.splitlines()[-1].startswith("&&&& PASSED " if status == 0 else "&&&& FAILED ")
    return done


def bindings(done):
    return dict(re.findall(r"Input binding for (\S+) with dimensions (\S+) is", done.stdout))


def figures(done, label):
    line = re.search(rf"^\[\d\d/\d\d/\d{{4}}-\d\d:\d\d:\d\d\] \[I\] {label}: (.*)$", done.stdout, re.MULTILINE)[1]
    return {name: float(number) for name, number in re.findall(r"([\w(.%)]+) = ([\d.]+) ms", line)}


def exported_outputs(path):
    return {
        entry["name"]: np.array(entry["values"], np.float32).reshape([int(n) for n in entry["dimensions"].split("x")])
        for entry in json.loads(path.read_text())
    }


@pytest.fixture
def resizer(tmp_path):
    """The values of its input 'size:0' set a shape."""
    nodes = [helper.make_node("Expand", ["x:0", "size:0"], ["y"])]
    model = make_model(nodes, [port("x:0", ["n", 1]), port("size:0", [2], np.int64)], [port("y", None)])
    return f"--onnx={save_model(model, tmp_path / 'resizer.onnx')}"


def test_the_summary_is_that_of_the_exported_times(tmp_path, device):
    words = ["--iterations=20", "--avgRuns=5", "--percentile=50,99.5", f"--exportTimes={tmp_path}/times.json"]
    done = trtexec(MODEL, SHAPES, f"--device={device}", *words)
    runs = json.loads((tmp_path / "times.json").read_text())
    assert len(runs) == 20
    for label, key in [("Latency", "latencyMs"), ("GPU Compute Time", "computeMs"), ("H2D Latency", "h2dMs")]:
        times = sorted(run[key] for run in runs)
        wanted = {"min": times[0], "max": times[-1], "mean": np.mean(times), "median": np.median(times)}
        wanted |= {"percentile(50%)": times[9], "percentile(99.5%)": times[19]}
        assert figures(done, label) == pytest.approx(wanted, rel=1e-4)
    assert figures(done, "GPU Compute Time")["min"] > 0
    throughput = float(re.search(r"Throughput: ([\d.]+) qps", done.stdout)[1])
    assert throughput == pytest.approx(20_000 / (runs[-1]["endD2hMs"] - runs[0]["startH2dMs"]), rel=1e-4)
    assert done.stdout.count("Average on 5 runs - GPU latency: ") == 4


def test_it_runs_for_the_duration_and_on_every_stream(tmp_path):
    trtexec(MODEL, SHAPES, "--duration=0.2", f"--exportTimes={tmp_path}/long.json")
    assert json.loads((tmp_path / "long.json").read_text())[-1]["endD2hMs"] > 100
    assert "Timing trace has 12 queries" in trtexec(MODEL, SHAPES, "--iterations=4", "--infStreams=3").stdout


def test_it_does_not_pass_for_tensorrt():
    lines = trtexec(MODEL, SHAPES).stdout.splitlines()
    assert "not TensorRT" in lines[1]
    assert re.fullmatch(r"&&&& PASSED pliant\.trtexec \[pliant v[\d.]+\] # pliant trtexec .*64x96", lines[-1])


def test_loaded_inputs_give_onnxruntimes_outputs(tmp_path):
    images = np.random.default_rng(0).standard_normal((1, 3, 64, 96), np.float32)
    images.tofile(tmp_path / "entrée 1.bin")
    words = [f"--loadInputs='images':{tmp_path}/entrée 1.bin", f"--exportOutput={tmp_path}/out.json", "--dumpOutput"]
    done = trtexec(MODEL, SHAPES, *words)
    [wanted] = onnxruntime_outputs(onnx.load(TINY_DETECTOR), [{"images": images}])
    got = exported_outputs(tmp_path / "out.json")
    assert_same(got, wanted)
    printed = re.search(r"scores: \(1x4x8x12\)\n.*?\[I\] (.*)", done.stdout)[1]
    np.testing.assert_array_equal(np.array(printed.split(), np.float32), got["scores"].ravel())


@pytest.mark.parametrize(
    "flags",
    [
        "--explicitBatch --workspace=4096 --int8 --calib=cache --maxBatch=8 --threads --plugins=libnms.so",
        "--memPoolSize=workspace:4096 --builderOptimizationLevel=5 --useCudaGraph --inputIOFormats=fp16:chw --noTF32",
        "--noCudaGraph --noSpinWait --stronglyTyped --timingCacheFile=timing.cache",
    ],
)
def test_it_names_the_flags_that_it_ignores(flags):
    done = trtexec(MODEL, SHAPES, "--noDataTransfers", *flags.split())
    named = {flag for names in re.findall(r"\[W\] Ignored (.*?):", done.stderr) for flag in re.findall(r"--\w+", names)}
    assert named == {flag.split("=")[0] for flag in flags.split()}


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--minShapes=images:1x3x32x32 --optShapes=images:2x3x64x64 --maxShapes=images:8x3x96x96", "2x3x64x64"),
        ("--optShapes=images:2x3x64x64 --shapes=images:1x3x32x96", "1x3x32x96"),
        ("--maxShapes='images':3x3x32x32", "3x3x32x32"),
        ("--shapes=*:1x3x32x64", "1x3x32x64"),
        ("--shapes images:1x3x32x64 --threads 1 --iterations 2", "1x3x32x64"),
        ("--shapes=images:1x3x32x64 --buildOnly\r", "1x3x32x64"),
        (
            "--profile=0 --optShapes=images:1x3x32x32 --profile=1 --optShapes=images:4x3x32x32 --useProfile=1",
            "4x3x32x32",
        ),
    ],
)
def test_which_shape_runs(flags, shape):
    assert bindings(trtexec(MODEL, *flags.split(" "))) == {"images": shape}


def test_with_no_shapes_it_runs_small_ones_and_says_so():
    done = trtexec(MODEL)
    assert f"No shape was given for 'images', so it is {bindings(done)['images']}" in done.stderr


def test_values_stand_for_the_shape_of_an_input_that_sets_one(resizer, tmp_path):
    assert "y with dimensions 3x5 " in trtexec(resizer, "--shapes='x:0':3x1,size:0:3x5").stdout
    np.array([3, 7]).tofile(tmp_path / "size.bin")
    loaded = trtexec(resizer, "--shapes=x:0:3x1,size:0:2", f"--loadInputs=size:0:{tmp_path}/size.bin")
    assert "y with dimensions 3x7 " in loaded.stdout
    assert "No values were given for 'size:0', so it is 1x1" in trtexec(resizer, "--shapes=x:0:3x1").stderr
    assert "needs 2 of them" in trtexec(resizer, "--shapes=size:0:1x2x3", status=2).stderr


def test_an_engine_keeps_its_precision_and_shapes(tmp_path):
    engine = tmp_path / "model.engine"
    words = ["--optShapes", "images:2x3x32x64", "--precision=fp16", f"--saveEngine={engine}", "--skipInference"]
    assert "Throughput" not in trtexec(MODEL, *words).stdout
    loaded = trtexec(f"--loadEngine={engine}")
    assert (bindings(loaded), "Precision: fp16" in loaded.stdout) == ({"images": "2x3x32x64"}, True)
    changed = trtexec(f"--loadEngine={engine}", SHAPES, "--precision=fp32")
    assert (bindings(changed), "Precision: fp32" in changed.stdout) == ({"images": "1x3x64x96"}, True)
    assert pliant("check", engine, "--shape", "1x3x64x64").stdout.startswith("ok")


def test_fp16_is_a_permission_and_layers_can_be_kept(tmp_path):
    def outputs(*words):
        done = trtexec(MODEL, SHAPES, f"--exportOutput={tmp_path}/out.json", *words)
        return exported_outputs(tmp_path / "out.json"), done.stderr

    exact, _ = outputs()
    permitted, said = outputs("--fp16")
    assert_same(permitted, exact, 0)
    assert "Running in fp32" in said
    with pytest.raises(AssertionError):
        assert_same(outputs("--precision=fp16")[0], exact)
    kept, said = outputs("--precision=fp16", "--layerPrecisions=*:fp32,absent:fp32")
    assert_same(kept, exact)
    assert "Ignored absent:fp32" in said


def test_the_profile_and_the_layers_name_the_models_nodes(tmp_path):
    words = [f"--exportProfile={tmp_path}/profile.json", f"--exportLayerInfo={tmp_path}/layers.json"]
    done = trtexec(MODEL, SHAPES, "--dumpProfile", "--dumpLayerInfo", *words)
    head, *steps = json.loads((tmp_path / "profile.json").read_text())
    layers = json.loads((tmp_path / "layers.json").read_text())
    assert head == {"count": 1}
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)
    assert [step["name"] for step in steps] == [layer["Name"] for layer in layers["Layers"]]
    convolutions = {node.name for node in onnx.load(TINY_DETECTOR).graph.node if node.op_type == "Conv"}
    assert convolutions <= {name for layer in layers["Layers"] for name in layer["Nodes"]}
    assert done.stdout.count(f" {steps[0]['name']}") >= 2


def test_a_refused_shape_is_explained_before_the_last_line(tmp_path):
    command = [PROGRAM, "trtexec", MODEL, "--shapes=images:1x3x608x456", f"--saveEngine={tmp_path}/engine"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert done.returncode == 1
    assert re.search(r"(?s)^&&&& RUNNING.*\[E\] +nearest that work: 448, 473.*\n&&&& FAILED [^\n]*\n$", done.stdout)
    assert not (tmp_path / "engine").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either --onnx or --loadEngine"),
        ([MODEL, "--fp61"], "no option '--fp61'"),
        ([MODEL, "--saveEngin=a"], "did you mean '--saveEngine'?"),
        ([MODEL, "--fp16=0"], "--fp16 takes no value"),
        ([MODEL, "--saveEngine"], "--saveEngine needs a value"),
        ([MODEL, "--iterations=many"], "--iterations must be a whole number"),
        ([MODEL, "--percentile=90,101"], "--percentile must be a number from 0 to 100, not '101'"),
        ([MODEL, "--shapes=image:1x3x32x32"], "did you mean 'images'?"),
        ([MODEL, SHAPES, "--useProfile=1"], "--useProfile must be a whole number from 0 to 0"),
        ([MODEL, SHAPES, f"--loadInputs=images:{TINY_DETECTOR}"], "which is 18432 elements of 4 bytes"),
        ([MODEL, SHAPES, "--loadInputs=input.bin"], "not a name and a value"),
    ],
)
def test_wrong_call(words, message):
    assert message in trtexec(*words, status=2).stderr


def test_the_model_is_never_overwritten_and_a_plan_is_named(tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(TINY_DETECTOR.read_bytes())
    assert "would overwrite" in trtexec(f"--onnx={model}", f"--saveEngine={model}", status=2).stderr
    assert model.read_bytes() == TINY_DETECTOR.read_bytes()
    (tmp_path / "model.plan").write_bytes(b"ftrt" + bytes(64))
    assert "only TensorRT can read it" in trtexec(f"--loadEngine={tmp_path}/model.plan", status=2).stderr


@pytest.mark.parametrize(
    "model", [[TINY_DETECTOR], [MODEL], ["/usr/src/tensorrt/bin/trtexec", "--onnx", TINY_DETECTOR]]
)
def test_check_takes_a_pasted_line(model):
    profile = ["--minShapes=images:1x3x32x32", "--optShapes=images:1x3x608x456", "--maxShapes=images:2x3x608x608"]
    pasted = ["--fp16", profile[0], "--saveEngine=a.plan", *profile[1:], "--workspace=4096", "--verbose"]
    wanted = pliant("check", TINY_DETECTOR, *profile, status=1).stdout
    assert "corrected:" in wanted
    assert pliant("check", *model, *pasted, status=1).stdout == wanted


def test_check_holds_a_line_with_no_shapes_to_what_trtexec_would_choose():
    assert "trtexec will fix its free axes at 1" in pliant("check", MODEL, "--fp16", status=1).stdout
    assert pliant("check", MODEL, "--fp16", "--shape", "1x3x64x64").stdout.startswith("ok\n  ")
    assert "MODEL is required" in pliant("check", "--fp16", status=2).stderr
