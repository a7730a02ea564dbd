"""Real multi-process jobs for tests, on loopback."""

import json
import os
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"


def torchrun(ranks, script, *arguments, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [*launcher, JOBS / script, *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=-1, stderr=subprocess.STDOUT, text=True
    ) as job:
        try:
            output = job.communicate(timeout=300)[0]
        finally:
            job.terminate()  # not kill: torchrun must get to stop its ranks
    return job.returncode, output


def forked_ranks(ranks, work, folder):
    """Return `work(rank)` of each rank. They are forks, so they need not import anything again."""
    import torch
    import torch.distributed as dist

    def run(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store, limit = dist.FileStore(str(folder / "rendezvous")), timedelta(seconds=60)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=limit)
        torch.save(work(rank), folder / f"{rank}.pt")
        dist.barrier()

    torch.multiprocessing.start_processes(run, nprocs=ranks, start_method="fork")
    return [torch.load(folder / f"{rank}.pt") for rank in range(ranks)]


def records(folder):
    """What each rank wrote to <rank>.jsonl."""
    files = sorted(folder.glob("*.jsonl"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]
