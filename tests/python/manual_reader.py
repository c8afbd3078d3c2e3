"""Types the docs' commands into a shell, in a folder of stand-ins, as a reader would."""

import re
import shlex
import subprocess
from contextlib import ExitStack

from labelling import Labeller, shape
from serving import Server
from stand_ins import TOKEN

# The programs that run. `trtexec` is a stand-in that prints a log.
RUNNABLE = re.compile(r"(\w+=\$\()?(pliant|polygraphy|cmake|curl|echo|export|trtexec|example/run_model) ")
# The docs show these for their answer, which is no.
REFUSED = re.compile(r"608x456|(frozen|overflows|top_k)\.onnx|check \S+ --target tensorrt-8\.4")
SHORTER = {"bench": " --runs 2", "trtexec": " --warmUp=0 --duration=0"}
SERVER = "localhost:8000"


def matches(shown, printed):
    """A line of `...` stands for any lines."""
    parts = [r"(.*\n)+" if line.strip() == "..." else re.escape(line) + "\n" for line in shown.splitlines()]
    return re.fullmatch("".join(parts), printed) is not None


class Reader(ExitStack):
    """Servers get free ports on loopback, and last until the `with` block ends."""

    def __init__(self):
        super().__init__()
        self.variables, self.address = "", None

    def run(self, command):
        assert RUNNABLE.match(command.line), f"nothing runs `{command.line}`, and nothing says why not"
        program, verb, *words = shlex.split(command.line)
        if (program, verb) == ("pliant", "serve"):
            self.serve(words)
        elif (program, verb) == ("pliant", "label") and "--coco" not in words:
            self.enter_context(Labeller(*words)).save("wide.jpg", [shape("cat", [[4, 4], [40, 8], [20, 30]])])
        else:
            self.shell(command.line + (SHORTER.get(verb, "") if program == "pliant" else ""), command.output)

    def serve(self, words):
        words = ["127.0.0.1" if before == "--host" else word for before, word in zip(["", *words], words, strict=False)]
        server = self.enter_context(Server(*words))
        index = server.post("/v2/repository/index", headers={"Authorization": f"Bearer {TOKEN}"}).json()
        assert [model for model in index if model["state"] != "READY"] == []
        self.address = f"127.0.0.1:{server.port}"

    def shell(self, line, shown):
        if "curl " in line:
            assert self.address, f"no server has been started for `{line}`"
            assert SERVER in line, f"a test reaches only its own server, which `{line}` does not name"
            line = line.replace(SERVER, self.address).replace("curl ", "curl --fail-with-body --noproxy '*' ")
        if re.match(r"(export )?\w+=", line):
            self.variables += line + "\n"
            line = ""
        script = ["bash", "-euo", "pipefail", "-c", self.variables + line]
        done = subprocess.run(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
        wanted = (2 if line.startswith("pliant run overflows") else 1) if REFUSED.search(line) else 0
        assert done.returncode == wanted, f"$ {line}\n{done.stdout}"
        assert shown is None or matches(shown, done.stdout), f"$ {line}\n{done.stdout}\nbut the page shows\n{shown}"
