"""Help, mistyped calls, and the spellings of the shared options."""

import os
import re
import shlex

import pytest

from harness import TINY_DETECTOR, pliant, pliant_json

ONCE = ["--runs", "1", "--device", "reference"]


def commands():
    return re.findall(r"^  (\w+)  ", pliant("--help").stdout, re.MULTILINE)


def test_overview_lists_the_commands():
    assert {"bench", "check", "doctor", "inspect", "run", "segment"} <= set(commands())


def test_every_help_has_an_example_that_uses_its_own_options():
    for command in commands():
        options, examples = pliant(command, "--help").stdout.split("Examples:")
        assert f"pliant {command}" in examples
        # An example may pipe another tool's output in, and that tool has flags of its own.
        ours = " ".join(line.partition("pliant ")[2] for line in examples.splitlines())
        for flag in (word for word in shlex.split(ours) if word.startswith("--")):
            assert flag.split("=")[0] in options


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
        (["bench", TINY_DETECTOR, "--shape", "1x3x32x32", "--shape", "1x3x64x64"], "given twice for 'images'"),
    ],
)
def test_wrong_call(words, message):
    done = pliant(*words, status=2)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert done.stdout == ""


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
