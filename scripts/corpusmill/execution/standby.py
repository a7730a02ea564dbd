"""Snakemake, started before there is a plan, so that it does its imports while planning runs."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self


class Standby:
    """If it is never started, it ends with the `with` block."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], preexec_fn=_hold_back_ctrl_c
            )
        self.is_started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
        if not self.is_started:
            self._process.kill()
            self._process.wait()

    def start(
        self,
        arguments: Sequence[str],
        folder: Path,
        variables: dict[str, str],
        outputs: Sequence[int],
        held: Sequence[int],
    ) -> "subprocess.Popen[bytes]":
        """`outputs` become its standard output and error. It keeps `held` open while it lives."""
        order = json.dumps([arguments, str(folder), variables]).encode()
        socket.send_fds(self._channel, [b" "], [*outputs, *held])
        self._channel.sendall(order)
        self._channel.close()
        self.is_started = True
        return self._process


def _hold_back_ctrl_c() -> None:
    """Ctrl-C during its imports would print a traceback, so the signal waits until after them."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _wait_and_run(channel: socket.socket) -> None:
    gc.disable()
    import snakemake.api
    import snakemake.cli
    import snakemake.workflow

    import corpusmill.execution.snakefile  # noqa: F401

    gc.freeze()
    gc.enable()
    with channel, channel.makefile("rb") as rest:
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 8)
        order = rest.read()
    if not order:
        return
    arguments, folder, variables = json.loads(order)
    for theirs, ours in zip(descriptors, (1, 2), strict=False):
        os.dup2(theirs, ours)
    os.chdir(folder)
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # `&` would ignore it
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["snakemake", *arguments]
    try:
        snakemake.cli.main()
    finally:
        # Its limit on the rate of jobs leaves timers of a second, for which Python would wait.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        gc.freeze()  # so that Python does not search all those modules for garbage as it ends


if __name__ == "__main__":
    _wait_and_run(socket.socket(fileno=int(sys.argv[1])))
