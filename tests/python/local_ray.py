"""A Ray cluster of this process's own, which talks to nothing but itself."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PACKAGE_ENV

# Every Python process of the cluster loads this. It stops, and records, any attempt to reach another host.
GUARD = """
import sys

def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "", "localhost", "127.0.0.1", "::1"):
        with open(__file__ + ".log", "a") as log:
            print(host, sys.argv, file=log)
        raise OSError(f"a test must not reach {host}")

sys.addaudithook(guard)
"""


@contextmanager
def cluster_environment():
    """Yields a short folder for Ray's sockets. Child processes then start and join clusters on loopback only."""
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as name,
        pytest.MonkeyPatch.context() as patch,
    ):
        home = Path(name)
        (home / "sitecustomize.py").write_text(GUARD)
        # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        settings = {
            "HOME": name,
            "PYTHONPATH": f"{name}:{PACKAGE_ENV['PYTHONPATH']}",
            "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
            "RAY_DATA_USAGE_DISABLED": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes the node's address loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "no_proxy": "127.0.0.1,localhost",
        }
        for key, value in settings.items():
            patch.setenv(key, value)
        yield home
        log = home / "sitecustomize.py.log"
        assert not log.exists(), log.read_text()


@contextmanager
def local_cluster(cores):
    """Yields the cluster's address, with this process joined to it."""
    with cluster_environment() as home:
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings were made"
        options = {"num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 200_000_000}
        context = ray.init("local", num_cpus=cores, include_dashboard=False, _temp_dir=str(home), **options)
        try:
            yield context.address_info["gcs_address"]
        finally:
            ray.shutdown()
