"""Imports what workers need, then forks one for each stand-in that connects.

No thread may run here, since a fork has none of them.
"""

import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
from importlib import import_module

import numpy as np

from wsn_agents.engine.runtime.forking.stand_in import ordinary_worker
from wsn_agents.engine.runtime.leftovers import clear_away

_DRIVER = 0  # standard input, which becomes readable only when the driver has ended
_PRELOADED = (
    "wsn_agents.engine.runtime.ray_runtime",
    # Ray imports these in every worker, to teach its serialiser.
    "pyarrow",
    "pydantic.v1",
    "ray._common.pydantic_compat",
)


def preload() -> None:
    from wsn_agents import jit

    gc.disable()
    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # of pyarrow's allocator
    for module in _PRELOADED:
        import_module(module)
    jit.prepare()
    gc.freeze()  # or each worker's collector would write to every page that they share
    gc.enable()


def serve(listener: socket.socket) -> socket.socket | None:
    """Returns in each fork, with its stand-in's connection, and at last in the server, with None."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # forks are reaped unasked
    while _DRIVER not in select.select([_DRIVER, listener.fileno()], [], [])[0]:
        stand_in, _ = listener.accept()
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return stand_in
        stand_in.close()
    return None


def become_worker(stand_in: socket.socket) -> None:
    os.setpgid(0, 0)  # Ray ends a worker's whole process group with it
    with stand_in.makefile("rb") as request:
        arguments, environment = marshal.load(request)
    os.environ.update(environment)
    np.random.seed()  # noqa: NPY002  (or the user's unseeded draws would be the same in every worker)
    stand_in.sendall(b"!")
    threading.Thread(target=_end_with, args=[stand_in, os.dup(_DRIVER)], daemon=True).start()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), _DRIVER)  # so that `input()` fails, as in any worker, and does not wait
    sys.argv[1:] = arguments
    runpy.run_path(ordinary_worker(), run_name="__main__")


def _end_with(stand_in: socket.socket, driver: int) -> None:
    select.select([stand_in.fileno(), driver], [], [])
    os._exit(1)


if __name__ == "__main__":
    preload()
    if connection := serve(socket.socket(fileno=int(sys.argv[1]))):
        become_worker(connection)
    else:
        clear_away(sys.argv[2])  # the driver was killed before it could
