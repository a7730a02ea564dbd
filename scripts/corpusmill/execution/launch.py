"""What a rule runs: `python -P -m corpusmill.execution.launch OUTPUT THREADS`.

On a cluster this runs the job itself. On a workstation it has `forkserver` run it, which saves
importing Arrow, NumPy and pydantic again: most of a small job's time. So it imports little.
"""

import os
import socket
import sys

ADDRESS = "CORPUSMILL_FORKSERVER_ADDRESS"


def main() -> int:
    output, threads = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as server:
        # A cluster's node inherits the address, but has no server there.
        if ADDRESS in os.environ and not server.connect_ex(f"\0{os.environ[ADDRESS]}"):
            request = f"{os.path.abspath(output)}\0{threads}"  # noqa: PTH100
            socket.send_fds(server, [os.fsencode(request)], [1, 2])
            status = server.recv(1)  # nothing, if the job was killed
            return status[0] if status else 1
    from corpusmill.execution.job import execute

    return execute(output, threads)


if __name__ == "__main__":
    sys.exit(main())
