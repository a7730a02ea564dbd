"""Draw the main ratios against other tools, as performance.png beside the saved results."""

from matplotlib.figure import Figure

from benchmarks.options import parse
from benchmarks.results import load

PARTS = "builds", "bare_scripts", "web", "batches", "packed"
NO_RACE = "ours", "a Snakefile"  # how the names of peers that do not do the same work begin


def main() -> None:
    folder = parse(__doc__).results
    saved = [result for part in PARTS for result in load(folder / f"{part}.json")]
    ratios = {
        f"{result.work}\nagainst {result.peer}".replace("`", ""): result.ratio
        for result in reversed(saved)
        if result.ratio and not result.peer.startswith(NO_RACE)
    }
    figure = Figure(figsize=(10, 0.36 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    for row, (label, ratio) in enumerate(ratios.items()):
        axes.barh(label, ratio - 1, left=1, color="#2a6f97" if ratio >= 1 else "#c9752b")
        axes.text(max(ratio, 1) * 1.08, row, f"{ratio:.3g}×", va="center")
    axes.axvline(1, color="black", linewidth=0.8)
    limits = 0.7 * min(1, *ratios.values()), 2 * max(ratios.values())
    axes.set(xscale="log", xlim=limits, ylim=(-0.7, len(ratios) - 0.3))
    axes.set_xlabel("times as fast as the peer (orange: the peer is faster)")
    axes.tick_params(axis="y", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(folder / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
