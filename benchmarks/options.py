"""The command line that all parts of the benchmark share."""

import argparse
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
FULL_MB = 200


@dataclass(frozen=True)
class Options:
    scratch: Path
    peers: Path
    data: Path
    mb: int
    repeats: int
    quick: bool

    def scaled(self, full: int) -> int:
        """A size of the full benchmark, in proportion to `mb`."""
        return max(1, full * self.mb // FULL_MB)

    @property
    def vocab_size(self) -> int:
        """A trial's corpus has too few words for the real size."""
        return 32_000 if self.mb >= 20 else 4000

    @property
    def results(self) -> Path:
        return self.scratch / f"{'quick' if self.quick else 'results'}-{self.mb}"


def parse(description: str | None) -> Options:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--dir", type=Path, required=True, help="a scratch folder, with 20 GB free")
    add("--peers", type=Path, default=ROOT / ".venv-peers/bin/python", help="the peers' Python")
    add(
        "--data",
        type=Path,
        default=ROOT.parent / "shared" / "data",
        help="the folder that holds books, multi30k, leipzig, ntrex and tatoeba",
    )
    add("--mb", type=int, default=FULL_MB, help="the main corpus; other inputs shrink with it")
    add("--repeats", type=int, default=3, help="of each measurement that has a target")
    add("--quick", action="store_true", help="the main rows, without the slow peers")
    found = parser.parse_args()
    found.dir.mkdir(parents=True, exist_ok=True)
    paths = found.dir.resolve(), found.peers.absolute(), found.data.resolve()
    return Options(*paths, found.mb, found.repeats, found.quick)
