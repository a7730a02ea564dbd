"""What a rule runs: `python -P -m corpusmill.launch PLAN OUTPUT THREADS`, in the work folder.

On a cluster this runs the job itself. On a workstation it has `forkserver` run it, which saves
importing Arrow, NumPy and pydantic again: most of a small job's time. So it imports little.
"""

import os
import socket
import sys

ADDRESS = "CORPUSMILL_FORKSERVER"


def main() -> int:
    if ADDRESS not in os.environ:
        from corpusmill.job import execute

        return execute(*sys.argv[1:])
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"\0{os.environ[ADDRESS]}")
        socket.send_fds(server, [" ".join(sys.argv[1:]).encode()], [1, 2])
        status = server.recv(1)  # nothing, if the job was killed
        return status[0] if status else 1


if __name__ == "__main__":
    sys.exit(main())
