"""Draw the ratios that have a target, as performance.png beside the saved results."""

from matplotlib.figure import Figure

from benchmarks.options import parse
from benchmarks.results import load

PARTS = "builds", "tokenizing", "readers", "directions", "batches"


def main() -> None:
    folder = parse(__doc__).results
    saved = [result for part in PARTS for result in load(folder / f"{part}.json")]
    results = [r for r in reversed(saved) if r.target and r.ratio and not r.peer.startswith("ours")]
    ratios, targets = [r.ratio or 0 for r in results], [r.target or 0 for r in results]
    labels = [f"{r.work}\nagainst {r.peer}".replace("`", "") for r in results]
    colors = ["#2a6f97" if r >= t else "#c9752b" for r, t in zip(ratios, targets, strict=True)]
    figure = Figure(figsize=(10, 0.38 * len(results) + 1), layout="constrained")
    axes, rows = figure.subplots(), range(len(results))
    axes.barh(labels, ratios, color=colors)
    axes.scatter(targets, rows, 300, "black", marker="|", label="target")
    for row, ratio, target in zip(rows, ratios, targets, strict=True):
        axes.text(max(ratio, target) * 1.12, row, f"{ratio:,.{1 + (ratio < 3)}f}×", va="center")
    limits = 0.5 * min(ratios + targets), 3 * max(ratios + targets)
    axes.set(xscale="log", xlim=limits, ylim=(-0.7, len(results) - 0.3))
    axes.set_xlabel("times as fast as the peer (orange: below the target)")
    axes.tick_params(axis="y", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(folder / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
