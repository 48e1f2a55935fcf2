"""Workers of wsn's own Ray are forked from one process, which has imported once what each would.

Ray starts `stand_in.py` in a worker's place. That asks `server.py` for a fork, and the two end together.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsn_agents.engine.runtime.forking import stand_in


@contextmanager
def fork_server(ray_folder: str) -> Iterator[str | None]:
    """Keep a server up for the Ray that lives in this folder, and give the script for its workers."""
    if sys.platform != "linux":  # elsewhere, system libraries do not survive a fork
        yield None
        return
    # Bound here, so that a worker that comes before the server is ready waits its turn.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Path(ray_folder, stand_in.SOCKET)))
        listener.listen(socket.SOMAXCONN)
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}.server", str(listener.fileno()), ray_folder],
            stdin=subprocess.PIPE,  # which closes however this process ends
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env={"OMP_NUM_THREADS": "1"} | dict(os.environ),  # as Ray would set it, but before NumPy loads
            start_new_session=True,
        )
    with server:
        try:
            yield stand_in.__file__
        finally:
            server.kill()
