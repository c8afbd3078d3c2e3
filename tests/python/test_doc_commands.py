"""Every command and snippet in the docs and the help runs on stand-ins, or is skipped with the reason."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import PROGRAM, ROOT, command_names, installed_package, pliant
from manual import PAGES, Command, block_commands, blocks, inline_commands, languages
from manual_reader import Reader
from stand_ins import TENSORRT_LOG, write_stand_ins

# Where a reason names a test, that test must exist.
NOT_RUN = {
    r"(\w+=\S+ )?scripts/wheel|(scripts/setup --no-build && )?pip install (git|build)": "test_package_wheel.py does it",
    r"scripts/|\.ci/run|pytest |\w+_tests ": "it builds or tests the project",
    r"pip install |python3 -m venv ": "it installs packages",
    r"python bench/|build/bin/pliant_clicks ": "it is a long benchmark",
    r"python scripts/": "it rewrites a file of the project",
    r"python examples/": "the example has a test of its own",
    r"python -m pliant\.mmdet ": "test_mmdet2trt.py does it",
    r"python (-c \"from mmengine|tools/deploy\.py)": "it needs mmdetection",
    r"polygraphy .* --trt ": "it needs TensorRT",
    r"ln -s .* /opt/tritonserver/|tritonserver ": "test_triton_backend.py does it, in a folder of its own",
    r"ray start ": "test_package_ray.py starts a cluster, on loopback only",
    r"ssh ": "it names another machine",
}
PYTHON_NOT_RUN = {
    'device="cuda"': "it needs a GPU",
    "num_gpus=1": "it needs eight GPUs",
    "tritonclient": "tests/clients runs it, in the environment that Triton's client needs",
}
# What a page's Python takes the reader to have.
GIVEN = {
    "README.md": "import numpy; array = numpy.zeros((1, 3, 64, 64), 'float32')",
    "docs/onnxruntime.md": "import numpy; picture = numpy.zeros((1, 3, 1024, 1024), 'float32')",
    "docs/pytorch.md": "import torch; model = torch.nn.Linear(3, 4); x, other_x = torch.rand(2, 3), torch.rand(5, 3)",
}
# A command's name alone, or one with words for the reader to replace.
TEMPLATE = re.compile(r"pliant (?!doctor$|operators$)\w+( --\S+)*$|pliant .*(\b[A-Z]{3,}\b|\.\.\.)")
FLAG = re.compile(r"(?<![\w-])--[a-zA-Z][\w-]*")


def reason_not_to_run(line):
    return next((reason for pattern, reason in NOT_RUN.items() if re.match(pattern, line)), None)


def commands_to_run(page):
    return [command for command in block_commands(page) if not reason_not_to_run(command.line)]


def pages(having, full=()):
    return [pytest.param(page, marks=[pytest.mark.full] * (page in full)) for page in PAGES if having(page)]


IN_SENTENCES = sorted({command.line for page in PAGES for command in inline_commands(page)})
LINES = sorted({*IN_SENTENCES, *(command.line for page in PAGES for command in block_commands(page))})
SNIPPETS = [code for page in PAGES for code in blocks(page, "python")]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    write_stand_ins(folder)
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "build").symlink_to(PROGRAM.parents[1])
    (folder / "tools").mkdir()
    (folder / "tools" / "trtexec").write_text(f"#!/bin/sh\nprintf %s {shlex.quote(TENSORRT_LOG)} >&2\n")
    (folder / "tools" / "trtexec").chmod(0o755)
    return folder


@pytest.fixture
def home(stand_ins, tmp_path, monkeypatch):
    """The reader's folder and environment. It has no GPU, so that the output is the same everywhere, and no network."""
    folder = shutil.copytree(stand_ins, tmp_path / "home", symlinks=True)
    monkeypatch.chdir(folder)
    installed = installed_package(tmp_path)
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_", "XDG_", "PLIANT_"))]:
        monkeypatch.delenv(name)
    settings = {"HOME": str(folder), "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    settings |= {"PATH": f"{folder / 'tools'}:{installed['PATH']}", "PYTHONPATH": installed["PYTHONPATH"]}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return folder


def test_every_block_says_what_it_holds():
    """Else commands could stand in one unseen. Output alone is `text`."""
    known = {"sh", "console", "python", "cpp", "cmake", "json", "text"}
    assert {page: languages(page) - known for page in PAGES if languages(page) - known} == {}


@pytest.mark.parametrize("page", pages(commands_to_run, full=["docs/plugins.md"]))
def test_commands_of_a_page(page, home):
    commands = commands_to_run(page)
    for program in ["curl", "jq"]:
        if any(f"{program} " in command.line for command in commands) and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    with Reader() as reader:
        for command in commands:
            reader.run(command)


@pytest.mark.parametrize(
    "line", [line for line in IN_SENTENCES if not (TEMPLATE.match(line) or reason_not_to_run(line))]
)
def test_a_command_in_a_sentence(line, home):
    with Reader() as reader:
        reader.run(Command(line))


@pytest.mark.parametrize("name", command_names())
def test_examples_of_a_commands_help(name, home):
    examples = pliant(name, "--help").stdout.split("Examples:\n")[1].strip().splitlines()
    assert any(f"pliant {name}" in line for line in examples)
    with Reader() as reader:
        for line in examples:
            reader.run(Command(line.strip()))


def test_a_command_that_nothing_covers_fails():
    assert reason_not_to_run("frobnicate photo.jpg") is None
    with pytest.raises(AssertionError, match="nothing runs"):
        Reader().run(Command("frobnicate photo.jpg"))


def test_a_wrong_output_fails(home):
    with pytest.raises(AssertionError, match="but the page shows"):
        Reader().run(
            Command("pliant check yolov3.onnx --shape 1x3x608x456", "...\n  nearest that work: 448, 480\n...\n")
        )


def test_templates_name_real_commands_and_options():
    templates = [line for line in IN_SENTENCES if TEMPLATE.match(line) and line != "pliant COMMAND --help"]
    assert templates
    for line in templates:
        assert set(FLAG.findall(line)) <= set(FLAG.findall(pliant(line.split()[1], "--help").stdout)), line


def test_every_command_and_option_is_in_the_docs():
    documented = set(FLAG.findall("".join((ROOT / page).read_text(encoding="utf-8") for page in PAGES)))
    table = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for name in command_names():
        assert f"| [`{name}" in table
        assert set(FLAG.findall(pliant(name, "--help").stdout)) - documented <= {"--output", "--verbose"}, name


@pytest.mark.parametrize("line", [line for line in LINES if reason_not_to_run(line)])
def test_a_command_that_is_not_run(line):
    """The project's files that it names must exist, and a script must have its options."""
    reason = reason_not_to_run(line)
    tests = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "tests" / "python").glob("test_*.py")}
    assert set(re.findall(r"test_\w+\.py", reason)) <= set(tests)
    for part in line.split(" && "):
        for path in re.findall(r"(?:^| )((?:scripts|bench|examples|tests|\.ci)/[\w./-]+)", part):
            assert (ROOT / path).exists()
            if path.startswith(("scripts/", "examples/")):
                assert set(FLAG.findall(part)) - {"--help"} <= set(FLAG.findall((ROOT / path).read_text()))
            if path.startswith("examples/"):
                assert any(f'"examples" / "{path.removeprefix("examples/")}"' in text for text in tests.values())
    pytest.skip(f"a command in the docs is not run here: {reason}")


# Runs a script as far as its reading of the arguments.
PARSE_ONLY = """
import argparse, runpy, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *given: (parse(*given), print("parsed"), sys.exit())
sys.argv.pop(0)
sys.path.insert(0, sys.argv[0].rpartition("/")[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.full
@pytest.mark.parametrize("line", [line for line in LINES if line.startswith("python bench/")])
def test_a_benchmark_takes_its_arguments(line):
    words = re.sub(r"(\[[A-Z]+)?\.\.\.|[][]", "", line).split()[1:]
    assert "parse_args(" in (ROOT / words[0]).read_text(encoding="utf-8")
    assert subprocess.check_output([sys.executable, "-c", PARSE_ONLY, *words], cwd=ROOT, timeout=120) == b"parsed\n"


def python_to_run(page):
    return [code for code in blocks(page, "python") if not any(mark in code for mark in PYTHON_NOT_RUN)]


def as_assertion(line):
    """An expression whose comment is a value must have that value."""
    code, _, comment = line.partition("  # ")
    try:
        ast.literal_eval(comment)
    except (SyntaxError, ValueError):
        return line
    return f"assert ({code}) == ({comment})"


@pytest.mark.parametrize("page", pages(python_to_run, full=["README.md", "docs/pytorch.md"]))
def test_python_of_a_page(page, home):
    script = "\n".join([GIVEN.get(page, ""), *map(as_assertion, "".join(python_to_run(page)).splitlines())])
    if "_provider(" in script and not (PROGRAM.parents[1] / "lib" / "libpliant_onnxruntime.so").exists():
        pytest.skip("ONNX Runtime's provider was not built")
    (home / "page.py").write_text(script, encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("mark", PYTHON_NOT_RUN)
def test_python_that_is_not_run(mark):
    assert [ast.parse(code) for code in SNIPPETS if mark in code]
    pytest.skip(f"Python in the docs is not run here: {PYTHON_NOT_RUN[mark]}")


@pytest.mark.full
def test_cpp_of_all_pages(home):
    """Each snippet is a block of one program, which CMake builds as the docs say."""
    lines = [line for page in PAGES for code in blocks(page, "cpp") for line in ["{", *code.splitlines(), "}"]]
    includes = [line for line in lines if line.startswith("#include")]
    includes += ["#include <pliant/plugin.h>", "#include <iostream>"]
    body = [line for line in lines if line not in includes]
    (home / "main.cpp").write_text("\n".join([*includes, "int main() {", *body, "}"]), encoding="utf-8")
    project = "cmake_minimum_required(VERSION 3.22)\nproject(docs CXX)\nadd_executable(my_program main.cpp)\n"
    (home / "CMakeLists.txt").write_text(project + "".join(blocks("docs/embedding.md", "cmake")))
    script = "cmake --install build --prefix prefix; cmake -B docs -DCMAKE_PREFIX_PATH=$PWD/prefix; cmake --build docs"
    done = subprocess.run(["bash", "-ec", f"{script}; docs/my_program"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert (home / "small.png").exists()
