"""A part's results: printed as a Markdown table, and saved for the next quick run."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.options import Options, parse

NOISE = 0.8  # a quick run's figure is marked when it falls below this share of the previous one


@dataclass(frozen=True)
class Result:
    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None  # for the ratio
    note: str = ""

    def against(self, other: float) -> float:
        """How many times better ours is. More is better for a rate, and less for a cost."""
        return self.ours / other if self.unit.endswith("/s") else other / self.ours

    @property
    def ratio(self) -> float | None:
        return self.against(self.theirs) if self.theirs else None


def load(path: Path) -> list[Result]:
    return [Result(**fields) for fields in json.loads(path.read_text())] if path.exists() else []


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:#.3g}"


def table(results: list[Result], before: list[Result]) -> str:
    heads = ["Work", "Peer", "Unit", "Ours", "Theirs", "Ratio", "Target", "Note"]
    heads += ["Ours before", "Ratio before", "Ours, times as good as before"] if before else []
    previous, rows = {(r.work, r.peer, r.unit): r for r in before}, [heads, ["---"] * len(heads)]
    for r in results:
        verdict = ""
        if r.target and r.ratio:
            verdict = f"{r.target:.3g}, {'met' if r.ratio >= r.target else '**missed**'}"
        row = [r.work, r.peer, r.unit, *map(figure, (r.ours, r.theirs, r.ratio)), verdict, r.note]
        if old := previous.get((r.work, r.peer, r.unit)):
            gain = r.against(old.ours)
            row += [
                figure(old.ours),
                figure(old.ratio),
                f"{gain:.2f}{' **worse**' * (gain < NOISE)}",
            ]
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def report(part: str, method: str | None, measure: Callable[[Options], Iterable[Result]]) -> None:
    """Run a part. If it fails, the rows that it has measured are still printed and saved."""
    options, results = parse(method), list[Result]()
    options.results.mkdir(exist_ok=True)
    path = options.results / f"{part}.json"
    before = load(path) if options.quick else []
    try:
        for result in measure(options):
            print(f"  {table([result], []).splitlines()[-1]}", file=sys.stderr)
            results.append(result)
    finally:
        text = f"\n## {method}\n{table(results, before)}\n"
        print(text, flush=True)
        path.with_suffix(".md").write_text(text, "utf-8")
        # A quick run that stops early leaves the other rows' figures for the next one.
        rows = {(r.work, r.peer, r.unit): asdict(r) for r in before + results}
        path.write_text(json.dumps(list(rows.values()), indent=1))


def require(equal: bool, what: str) -> None:
    if not equal:
        sys.exit(f"{what} differ, so the figures do not compare.")
