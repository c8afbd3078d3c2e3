"""Making the system fail under a child process: with limits, and with the libraries in fault_libraries/."""

import ctypes
import os
import resource
import subprocess
from pathlib import Path

SOURCES = Path(__file__).with_name("fault_libraries")


def compile_library(name, path):
    """With no `name`, the library has no functions at all."""
    source = SOURCES / f"{name}.c" if name else os.devnull
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-x", "c", source, "-o", path, "-ldl"], check=True)
    return path


def limits(memory, stack=None):
    """Options for subprocess. Each thread's stack takes `stack` bytes of the address space."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        if stack:
            resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

    return {"preexec_fn": limit}


def obeying_permissions():
    """Options for subprocess, under which a file's mode binds even root."""
    drop_capability, overrides = 24, (1, 2)  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
    prctl = ctypes.CDLL(None).prctl
    return {"preexec_fn": lambda: [prctl(drop_capability, ctypes.c_ulong(capability)) for capability in overrides]}


def make_read_only(folder):
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
