"""What a rule runs: `python -P -m corpusmill.execution.launch OUTPUT THREADS`.

Where the run has a fork server on this machine, that runs the job. This saves importing Arrow,
NumPy and pydantic again, which is most of a small job's time. So this module imports little.
"""

# ruff: noqa: PTH119, PTH120
import os
import socket
import struct
import sys


def address(run: str) -> str:
    """It has no file, so a kill leaves nothing behind."""
    return f"\0corpusmill-{run}"


def is_same_user(peer: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def main() -> int:
    output, threads = os.path.realpath(sys.argv[1]), sys.argv[2]
    run = os.path.basename(os.path.dirname(os.path.dirname(output)))
    with socket.socket(socket.AF_UNIX) as server:
        if not server.connect_ex(address(run)) and is_same_user(server):
            socket.send_fds(server, [os.fsencode(f"{output}\0{threads}")], [1, 2])
            status = server.recv(1)  # nothing, if the job was killed
            return status[0] if status else 1
    from corpusmill.execution.job import execute

    return execute(output, threads)


if __name__ == "__main__":
    sys.exit(main())
