"""A process that has done the jobs' imports, and forks for each job that `launch` asks for.

The standard library's fork server takes orders only from its parent, and Snakemake starts each job
as a command. With it, a socket would still be needed, and each command would import
`multiprocessing`, which makes a job's start half as costly again.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections import Counter
from contextlib import suppress
from importlib import import_module

from corpusmill.execution.launch import address, is_same_user
from corpusmill.planning.plan import BuildPlan
from corpusmill.tokenizers.fast import LITTLE_TEXT


def start(run: str, plan: BuildPlan) -> "subprocess.Popen[bytes]":
    """The server ends when its standard input closes: when no process holds the other end."""
    sizes = Counter[str]()
    for task in plan.pending():
        sizes.update(dict.fromkeys(task.setup.modules, task.size))
    stages = sorted({task.stage for task in plan.pending()})
    needed = " ".join(stages), " ".join(name for name, size in sizes.items() if size > LITTLE_TEXT)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address(run))
        listener.listen(4096)
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *needed]
        return subprocess.Popen(
            command, cwd=plan.work, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        )


def _serve(listener: socket.socket, rules: str, modules: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # The only other threads are those that NumPy and Arrow start on import, which expect a fork.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", module="__main__")
    with suppress(Exception):  # the job that needs what is broken will say so
        _load(rules.split(), modules.split())
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as launcher:
            if is_same_user(launcher) and not os.fork():
                listener.close()
                _run(launcher)


def _load(stages: list[str], modules: list[str]) -> None:
    from corpusmill.execution.job import quick_imports, stage_of

    with quick_imports():
        for stage in stages:
            stage_of(stage)
        for module in ("pyarrow.compute", "numpy.ma", *modules):
            import_module(module)


def _run(launcher: socket.socket) -> None:
    try:
        from corpusmill.execution.job import execute

        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        arguments, outputs, _, _ = socket.recv_fds(launcher, 8192, 2)
        for theirs, ours in zip(
            (os.open(os.devnull, os.O_RDONLY), *outputs), range(3), strict=True
        ):
            os.dup2(theirs, ours)
        threading.Thread(target=_end_with, args=[launcher], daemon=True).start()
        status = execute(*os.fsdecode(arguments).split("\0"))
        sys.stdout.flush()
        launcher.send(bytes([status]))
    finally:
        os._exit(0)


def _end_with(launcher: socket.socket) -> None:
    launcher.recv(1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a job ends with its launcher, and this last
    _serve(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:])
