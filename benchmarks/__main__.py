"""Run every part of the benchmark, each in its own process. The machine must be otherwise idle.

A part that fails does not stop the later ones. Each runs alone too: python -m benchmarks.builds
"""

import subprocess
import sys
import time

from benchmarks.options import ROOT, parse

QUICK = "prepare", "builds", "tokenizing", "readers", "directions", "batches"
FULL = (
    *QUICK[:-1],
    *("long_row", "chats", "rules", "matching", "edits", "web", "misaligned", "batches", "mixing"),
    *("transforms", "bare_scripts", "packed", "prefetch", "small", "scale", "segments", "search"),
    *("tracing", "memory"),
)


def main() -> None:
    options, start = parse(__doc__), time.monotonic()
    compiled = [ROOT / folder for folder in ("scripts", "loaders")]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *compiled], check=True)
    rows, failed = ["| Part | Seconds |", "|---|---|"], []
    for part in QUICK if options.quick else FULL:
        began = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *sys.argv[1:]]).returncode:
            failed.append(part)
        seconds = f"{time.monotonic() - began:.0f}"
        print(f"{part} {'failed after' if part in failed else 'took'} {seconds} s.", flush=True)
        rows.append(f"| {part} | {seconds} |")
    print("", *rows, "", sep="\n")
    print(f"{(time.monotonic() - start) / 60:.1f} minutes. The results are in {options.results}.")
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
