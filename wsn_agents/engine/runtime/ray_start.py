"""The one place where Ray is started or joined.

Left to its defaults, Ray asks cloud metadata addresses about the machine and finds its own address
by way of a public DNS server. The Ray started here touches only loopback.
"""

import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from typing import Any
from unittest import mock

import psutil

from wsn_agents.errors import InputError, RunError

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Otherwise `uv run` builds an environment anew in every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Otherwise SIGTERM prints a stack trace before the run unwinds.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_LOOPBACK_ONLY = _QUIET | {
    # Despite its name, this keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Many actors to a core is the intent here, and Ray warns of it above four times this number.
    "RAY_worker_maximum_startup_concurrency": "32",
}
_CONNECT_SECONDS = 4
_OBJECT_STORE_BYTES = 2**30


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Keep Ray up for the block: a silent local one, or the cluster at `address`.

    A Ray that is already running in this process is used and left as it is. So wrapping several
    runs in this pays for one start.
    """
    if _is_running():
        yield
        return
    if address := _cluster_address(address):
        _check_reachable(address)
    on_loopback = address is None or address.startswith(("127.", "localhost:"))
    with ExitStack() as stack:
        stack.enter_context(silenced(on_loopback))
        stack.enter_context(_signals_restored())
        import ray

        # Socket paths overflow under a long folder, such as the one that macOS gives.
        folder = tempfile.mkdtemp(prefix="wsn", dir="/tmp" if os.path.isdir("/tmp") else None)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address:
            stack.callback(ray.shutdown)
            try:
                _init(folder, address=address, **options)
            except Exception as error:  # no cluster found, another version, a refused token, and more
                raise RunError(f"Could not join the Ray cluster at {address}: {error}") from None
        else:
            stack.enter_context(
                mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path)))
            )
            stack.enter_context(_without_monitors())
            stack.callback(_end_processes, folder)
            stack.callback(ray.shutdown)
            _init(
                folder,
                address="local",
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=folder,
                object_store_memory=min(_OBJECT_STORE_BYTES, psutil.virtual_memory().total // 8),
                **options,
            )
        yield


def _init(empty_folder: str, **options: Any) -> None:
    """Ray puts the current folder first on its workers' path, where it could shadow this very package."""
    import ray

    with chdir(empty_folder):
        ray.init(**options)


@contextmanager
def silenced(on_loopback: bool = True) -> Iterator[None]:
    """Any Ray started inside this block reports to nobody and, `on_loopback`, uses no other address."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _LOOPBACK_ONLY if on_loopback else _QUIET))
        from ray._private import ray_constants
        from ray._private.node import Node

        # Ray reads these once, and the user may have imported it before.
        constants: dict[str, Any] = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": False} | (
            {"ENABLE_RAY_CLUSTER": False} if on_loopback else {}
        )
        stack.enter_context(mock.patch.multiple(ray_constants, **constants))
        # The API server queries metadata addresses even with the dashboard off, and has no switch.
        stack.enter_context(mock.patch.object(Node, "start_api_server", _do_nothing))
        yield


def _without_monitors() -> Any:
    """One machine has no use for the autoscaler or the log forwarder, which take 100 MB."""
    from ray._private.node import Node

    return mock.patch.multiple(Node, start_monitor=_do_nothing, start_log_monitor=_do_nothing)


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def joins_a_cluster(address: str | None) -> bool:
    """Whether `ray_session` would use a Ray that may reach beyond this machine."""
    return _is_running() or _cluster_address(address) is not None


def _is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _cluster_address(address: str | None) -> str | None:
    # `ray job submit` names its cluster in the environment.
    address = address or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition("//")[2].rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"engine.address is '{address}'. Give host:port, such as 127.0.0.1:6379, or auto.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS) as connection:
            # An HTTP/2 greeting, to which Ray's gRPC server answers with a SETTINGS frame.
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            if connection.recv(9)[3:4] not in (b"\4", b"") and not os.environ.get("RAY_USE_TLS"):
                raise OSError("something other than Ray's head answers there")
    except OSError as error:
        raise RunError(
            f"No Ray cluster can be reached at {address}: {error.strerror or error}. "
            "Check the address that `ray start --head` printed, or remove engine.address to run here."
        ) from None


@contextmanager
def _signals_restored() -> Iterator[None]:
    """Ray takes over SIGTERM and does not give it back."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _end_processes(folder: str) -> None:
    """End what is left of the Ray that lived in `folder`, such as workers that were still starting."""
    left = [
        process
        for process in psutil.process_iter(["cmdline"])
        if any(folder in argument for argument in process.info["cmdline"] or ())
    ]
    for process in left:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(left, timeout=5)
