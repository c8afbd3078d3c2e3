"""Running models in this process, through the C interface. Thousands of small cases cannot each start CUDA anew."""

import ctypes
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np
from onnx import helper

from harness import PROGRAM

REFUSED, BAD_INPUT, FAILED = 1, 2, 3
THREADS = 2  # Enough to share out work, and few enough for tests that run side by side.


class PliantError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    )


@cache
def library():
    loaded = ctypes.CDLL(str(PROGRAM.parents[1] / "lib" / "libpliant.so"))
    loaded.pliant_last_error.restype = ctypes.c_char_p
    loaded.pliant_tensors_count.restype = ctypes.c_size_t
    loaded.pliant_tensors_at.restype = ctypes.POINTER(Tensor)
    return loaded


def make(stack, function, free, *arguments):
    """Calls a function whose last argument gets a new object, which is freed with `stack`."""
    made = ctypes.c_void_p()
    if status := function(*arguments, ctypes.byref(made)):
        raise PliantError(status, library().pliant_last_error().decode())
    stack.callback(free, made)
    return made


def view(name, array):
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return Tensor(name.encode(), helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, shape, array.ctypes.data)


def copied(tensor):
    array = np.empty(tensor.shape[: tensor.rank], helper.tensor_dtype_to_np_dtype(tensor.type))
    if array.size:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def call(engine, inputs):
    c, arrays = library(), {name: np.asarray(array, order="C") for name, array in inputs.items()}
    views = (Tensor * len(arrays))(*(view(name, array) for name, array in arrays.items()))
    with ExitStack() as stack:
        outputs = make(stack, c.pliant_engine_run, c.pliant_tensors_free, engine, views, ctypes.c_size_t(len(views)))
        found = (c.pliant_tensors_at(outputs, ctypes.c_size_t(i))[0] for i in range(c.pliant_tensors_count(outputs)))
        return {tensor.name.decode(): copied(tensor) for tensor in found}


@contextmanager
def engine(path, device, precision="fp32"):
    """A function from inputs to outputs."""
    c = library()
    with ExitStack() as stack:
        model = make(stack, c.pliant_model_load, c.pliant_model_free, bytes(path))
        options = (None, device.encode(), precision.encode(), THREADS)
        yield partial(call, make(stack, c.pliant_engine_create, c.pliant_engine_free, model, *options))


def run(path, input_sets, device, precision="fp32"):
    """The outputs of one engine for each set of inputs."""
    with engine(path, device, precision) as run_once:
        return [run_once(inputs) for inputs in input_sets]
