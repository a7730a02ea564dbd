"""A benchmark's results: printed as a table, and saved for the chart."""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Result:
    work: str
    peer: str
    unit: str
    ours: float
    theirs: float
    ratio: float  # how many times better we are
    target: float | None
    note: str = ""


def arguments(description: str | None, *, peers: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", type=Path, required=peers, help="the peers' Python")
    parser.add_argument("--dir", type=Path, required=True, help="a scratch folder")
    parser.add_argument(
        "--data",
        type=Path,
        default=ROOT.parent / "shared" / "data",
        help="the folder that holds books, multi30k, leipzig and tatoeba",
    )
    parser.add_argument("--repeats", type=int, default=3, help="of each build")
    found = parser.parse_args()
    found.dir.mkdir(parents=True, exist_ok=True)
    found.dir, found.data = found.dir.absolute(), found.data.absolute()
    found.peers = found.peers and found.peers.absolute()
    return found


def report(results: list[Result], path: Path) -> None:
    print("| Work | Peer | Unit | Ours | Theirs | Ratio | Target | Note |\n" + "|---" * 8 + "|")
    for r in results:
        verdict = f"{r.target:g}, {'met' if r.ratio >= r.target else 'MISSED'}" if r.target else ""
        figures = f"{r.ours:,.2f} | {r.theirs:,.2f} | {r.ratio:,.2f}"
        print(f"| {r.work} | {r.peer} | {r.unit} | {figures} | {verdict} | {r.note} |")
    path.write_text(json.dumps(list(map(asdict, results)), indent=1))
