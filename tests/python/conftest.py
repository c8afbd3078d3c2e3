import pytest

from harness import pliant_json
from injection import compile_library


@pytest.fixture(scope="session")
def backends():
    """What `pliant doctor` says of each back end, by name."""
    return {backend["name"]: backend for backend in pliant_json("doctor")["backends"]}


@pytest.fixture(params=["reference", "cpu", "cuda"])
def device(request, backends):
    """Each back end in turn. Only CUDA may be missing."""
    backend = backends[request.param]
    if request.param == "cuda" and not backend["usable"]:
        pytest.skip(f"no GPU: {backend['problem']}")
    return request.param


@pytest.fixture
def seeded_torch():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def gpu(backends):
    """The name of a GPU that both pliant and PyTorch can use."""
    if not backends["cuda"]["usable"]:
        pytest.skip(f"no GPU: {backends['cuda']['problem']}")
    import torch

    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return "cuda"


@pytest.fixture(scope="session")
def faulty_system(tmp_path_factory):
    """The environment of a process whose system fails on demand: see fault_libraries/system.c."""
    return {"LD_PRELOAD": str(compile_library("system", tmp_path_factory.mktemp("system") / "libsystem.so"))}
