"""What Ray takes for a worker. It has the real one forked, and lives as long as that does.

It runs as a script, and imports next to nothing. If no fork is to be had, it becomes an ordinary worker.
"""

import marshal
import os
import socket
import sys
from importlib.util import find_spec

SOCKET = "forks"  # in Ray's folder


def ordinary_worker() -> str:
    ray = find_spec("ray")
    assert ray and ray.origin
    return os.path.join(os.path.dirname(ray.origin), "_private", "workers", "default_worker.py")


def wait_on_a_fork(ray_folder: str) -> bool:
    """Returns when the forked worker has ended, or at once with False if none was forked."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.path.join(ray_folder, SOCKET))
            server.sendall(marshal.dumps((sys.argv[1:], dict(os.environ))))
            if not server.recv(1):
                return False
        except OSError:
            return False
        server.recv(1)
        return True


if __name__ == "__main__":
    options = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    # A runtime environment, which the user's own tasks may have, can change what is imported.
    if options.get("--runtime-env-hash", "0") != "0" or not wait_on_a_fork(options["--temp-dir"]):
        os.execv(sys.executable, [sys.executable, ordinary_worker(), *sys.argv[1:]])
