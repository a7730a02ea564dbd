"""A process that has done a job's imports, and forks for each job that `launch` asks for."""

import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from corpusmill.job import execute, import_quickly
from corpusmill.launch import ADDRESS


def start(work: Path) -> "subprocess.Popen[bytes]":
    """Serve the jobs that this process starts from now on, until its end of the pipe closes."""
    address = f"corpusmill-{secrets.token_hex(16)}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{address}")  # no file, so a kill leaves nothing behind
        listener.listen(4096)
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno())]
        server = subprocess.Popen(
            command, cwd=work, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        )
    os.environ[ADDRESS] = address
    return server


def _serve(listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a job ends with its launcher, and this last
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    import_quickly("corpusmill.stages.shards", "pyarrow.compute", "numpy.ma")
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as launcher:
            peer = launcher.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            _, user, _ = struct.unpack("iII", peer)
            if user == os.geteuid() and not os.fork():
                listener.close()
                _run(launcher)


def _run(launcher: socket.socket) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        arguments, outputs, _, _ = socket.recv_fds(launcher, 4096, 2)
        for theirs, ours in zip(
            (os.open(os.devnull, os.O_RDONLY), *outputs), range(3), strict=True
        ):
            os.dup2(theirs, ours)
        threading.Thread(target=_end_with, args=[launcher], daemon=True).start()
        status = execute(*arguments.decode().split())
        sys.stdout.flush()
        launcher.send(bytes([status]))
    finally:
        os._exit(0)


def _end_with(launcher: socket.socket) -> None:
    launcher.recv(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
