"""Help, mistyped calls, and the spellings of the shared options."""

import os
import re

import numpy as np
import pytest

from harness import TINY_DETECTOR, command_names, pliant, pliant_json

ONCE = ["--runs", "1", "--device", "reference"]


def test_overview_lists_the_commands():
    assert {"bench", "check", "doctor", "inspect", "run", "segment"} <= set(command_names())


def test_help_may_come_first():
    assert pliant("help", "run").stdout == pliant("run", "-h").stdout


def test_version():
    assert re.fullmatch(r"pliant \d+\.\d+\.\d+\n", pliant("--version").stdout)


def test_no_command_is_a_wrong_call():
    done = pliant(status=2)
    assert "Commands:" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bnech"], "did you mean 'bench'?"),
        (["frobnicate"], "its commands are 'bench', "),
        (["bench", TINY_DETECTOR, "--shpae", "1x3x32x32"], "no option '--shpae'; did you mean '--shape'?"),
        (["bench", TINY_DETECTOR, "--shapes=1x3x32x32"], "no option '--shapes'; did you mean '--shape'?"),
        (["bench", TINY_DETECTOR, "-shape", "1x3x32x32"], "did you mean '--shape'?"),
        (["bench", TINY_DETECTOR, "1x3x32x32"], "did not expect '1x3x32x32'"),
        (["bench"], "MODEL is required"),
        (["bench", TINY_DETECTOR, "--shape"], "--shape"),
        (["bench", TINY_DETECTOR], "'images' is [batch, 3, height, width]; give its sizes with --shape"),
        (["bench", TINY_DETECTOR, "--threads", "two"], "--threads must be a whole number from 0 to 4096, not 'two'"),
        (["bench", TINY_DETECTOR, "--threads", "-1"], "not '-1'"),
        (["bench", TINY_DETECTOR, "--seconds", "nan"], "--seconds must be a number"),
        (["bench", TINY_DETECTOR, "--precision", "half"], "the choices are 'auto', 'fp32', 'fp16' and 'bf16'"),
        (["bench", TINY_DETECTOR, "--shape", "1x3x32x32", "--device", "tpu"], "'tpu'"),
        (["bench", TINY_DETECTOR, "--graph", "encoder"], "'encoder'"),
        (["bench", TINY_DETECTOR, "--shape", "image=1x3x32x32"], "no input 'image', only 'images'"),
        (["bench", TINY_DETECTOR, "--shape", "i\u0301ma\u0301ges=1x3x32x32"], "did you mean 'images'?"),
        (["check", TINY_DETECTOR, "--target", "tensort-8.4"], "did you mean 'tensorrt-8.4'?"),
        (["bench", TINY_DETECTOR, "--shape", "1x3x32x32", "--shape", "1x3x64x64"], "given twice for 'images'"),
    ],
)
def test_wrong_call(words, message):
    done = pliant(*words, status=2)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert done.stdout == ""


def slips(name):
    """A letter typed twice, one left out, and two in each other's place."""
    at = len(name) - 2
    typed = {name + name[-1], name[:at] + name[at + 1 :], name[:at] + name[at + 1] + name[at]}
    return sorted(typed - {name})


def test_a_mistyped_command_suggests_the_near_one():
    for name in [*command_names(), "help", "--help", "--version"]:
        for typed in slips(name):
            assert f"did you mean '{name}'?" in pliant(typed, status=2).stderr


def options_of(command):
    return re.findall(r"^  (?:-\w,)?(--[\w-]+)", pliant(command, "--help").stdout, re.MULTILINE)


@pytest.mark.parametrize("command", command_names())
def test_a_mistyped_option_suggests_the_near_one(command):
    options = options_of(command)
    assert "--verbose" in options
    for option in options:
        typed = option[:3] + option[2:]
        assert f"no option '{typed}'; did you mean '{option}'?" in pliant(command, typed, status=2).stderr


@pytest.mark.parametrize(
    ("command", "typed", "meant"),
    [
        ("serve", "--port", "'--http-port' or '--grpc-port'"),
        ("serve", "--http", "'--http-port'?"),
        ("detect", "--out", "'--output'?"),
        ("detect", "--thresh", "'--threshold'?"),
        ("caption", "--num-beams", "'--beams'?"),
    ],
)
def test_part_of_an_option_suggests_the_whole(command, typed, meant):
    assert f"did you mean {meant}" in pliant(command, typed, status=2).stderr


# A call for each option that takes an input's name, with what the command needs besides.
NAMED_INPUTS = {
    "--shape": ["imgaes=1x3x32x32", "imgaes:1x3x32x32"],
    "--value": ["imgaes=1,2"],
    "--input": ["imgaes=a.npy", "imgaes:a.npy"],
    "--loadInputs": ["imgaes:a.npy"],
    "--input-shapes": ["imgaes:[1,3,32,32]"],
    **{f"--trt-{corner}-shapes": ["imgaes:[1,3,32,32]"] for corner in ["min", "opt", "max"]},
    **{option: ["imgaes:1x3x32x32"] for option in ["--shapes", "--minShapes", "--optShapes", "--maxShapes"]},
    **{option: ["imgaes=1x3x32x32"] for option in ["--min", "--opt", "--max"]},
}
BESIDES = {
    "build": [TINY_DETECTOR, "-o", "a.pliant", "--tune"],
    "explain": ["a.log", "--model", TINY_DETECTOR],
    "export": [TINY_DETECTOR, "-o", "a.onnx"],
    "profile": [TINY_DETECTOR, "--for", "trtexec"],
    "trtexec": [f"--onnx={TINY_DETECTOR}"],
}


def test_a_mistyped_input_suggests_the_near_one(tmp_path):
    np.save(tmp_path / "a", np.zeros((1, 3, 32, 32), np.float32))
    np.savez(tmp_path / "a", imgaes=np.zeros((1, 3, 32, 32), np.float32))
    (tmp_path / "a.log").write_text("Instruction: CHECK_EQUAL 30 29")
    calls = [(command, "a.npz") for command in ["run", "bench", "compare"]]
    for command in command_names():
        calls += [(command, f"{key}={text}") for key in options_of(command) for text in NAMED_INPUTS.get(key, [])]
    assert {word.split("=")[0] for _, word in calls} >= set(NAMED_INPUTS)
    unhelpful = []
    for command, word in calls:
        done = pliant(command, *BESIDES.get(command, [TINY_DETECTOR]), word, status=None, cwd=tmp_path)
        if done.returncode == 0 or "did you mean 'images'?" not in done.stdout + done.stderr:
            unhelpful.append((command, word, done.stderr))
    assert unhelpful == []


def test_a_path_with_a_colon_is_not_taken_for_a_slip(tmp_path):
    np.save(tmp_path / "image:1", np.zeros((1, 3, 32, 32), np.float32))
    assert "1x4x4x4" in pliant("run", TINY_DETECTOR, "--input", "image:1.npy", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "words",
    [
        ["1x3x64x32"],
        ["1X3X64X32"],
        ["1,3,64,32"],
        ["1*3*64*32"],
        ["1 3 64 32"],
        ["[1, 3, 64, 32]"],
        ["(1, 3, 64, 32)"],
        ["(1,3,64,32,)"],
        ["[1,", "3,", "64,", "32]"],
        ["torch.Size([1, 3, 64, 32])"],
        ["1\u00d73\u00d764\u00d732"],
        [" 1 x 3 x 64\u00a0x 32\r"],
        ["\ufeff1x3x64x32\u200b"],
        ["\u201c1x3x64x32\u201d"],
        ['"1";"3";"64";"32"'],
        ["[1.0, 3.0, 64.0, 32.0]"],
        ["images=1x3x64x32"],
        ["images:1x3x64x32"],
        ["images = [1, 3, 64, 32]"],
        ["images=[1,", "3,", "64,", "32]"],
    ],
)
def test_spellings_of_a_shape(words):
    assert pliant_json("bench", TINY_DETECTOR, "--shape", *words, *ONCE)["shapes"] == {"images": [1, 3, 64, 32]}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("", "is empty"),
        ("1x3xx32", "a size is missing"),
        ("1x3x64x", "a size is missing"),
        ("1x3xHxW", "'H' is not a size"),
        ("1x3x64.5x32", "'64.5' is not a size"),
        ("1x3x1 024x32", "'1 024' is not a size"),
        ("1x3x1,024x32", "mixes"),
        ("[1, 3, 64, 32", "'[1' is not a size"),
        ("-1x3x64x32", "-1 is negative"),
        ("1x3x64x99999999999999999999", "too large"),
    ],
)
def test_malformed_shape(shape, message):
    assert message in pliant("bench", TINY_DETECTOR, "--shape", shape, status=2).stderr


def test_a_closed_pipe_is_not_a_signal():
    reader, writer = os.pipe()
    os.close(reader)
    assert pliant("--help", stdout=writer).stderr == ""
    os.close(writer)


def test_a_full_disk_is_reported():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert "cannot write to standard output" in pliant("doctor", stdout=full, status=2).stderr


def test_doctor_says_what_is_usable_and_why_not(backends):
    assert backends["reference"]["usable"]
    assert backends["cpu"]["usable"], backends["cpu"]["problem"]
    hidden = pliant("doctor", env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert re.search(r"cuda: not usable\n  \S", hidden)
