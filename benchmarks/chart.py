"""Draw the ratios that have a target: python -m benchmarks.chart SCRATCH PICTURE"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Result


def main() -> None:
    scratch, picture = map(Path, sys.argv[1:])
    saved = (json.loads((scratch / f"{name}.json").read_text()) for name in ("build", "batches"))
    results = [Result(**fields) for file in saved for fields in file]
    results = [r for r in reversed(results) if r.target and not r.peer.startswith("ours")]
    figure = Figure(figsize=(9, 0.5 * len(results) + 1), layout="constrained")
    axes, rows = figure.subplots(), range(len(results))
    colors = ["#2a6f97" if r.ratio >= (r.target or 0) else "#c9752b" for r in results]
    axes.barh([f"{r.work}\n{r.peer}" for r in results], [r.ratio for r in results], color=colors)
    axes.scatter([r.target or 0 for r in results], rows, 300, "black", marker="|", label="target")
    for row, r in zip(rows, results, strict=True):
        axes.text(max(r.ratio, r.target or 0) * 1.12, row, f"{r.ratio:,.1f}×", va="center")
    axes.set(xscale="log", xlim=(0.3, 3 * max(r.ratio for r in results)))
    axes.set_xlabel("times as fast as the peer (orange: below the target)")
    axes.tick_params(axis="y", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main()
