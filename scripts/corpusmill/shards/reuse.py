"""Taking an earlier task's output, where only the keys of the inputs have changed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from corpusmill.files import link_or_copy, read_checked, replacing, write_checked
from corpusmill.keys import Keyed, short_digest
from corpusmill.shards.receipts import Checksums, Findings, Receipt
from corpusmill.shards.task import Task

EQUAL = "equal"  # work/equal/<content key> names the last output of such a task


@dataclass(frozen=True)
class EqualTasks:
    """All tasks with these settings, this code and inputs of this content."""

    note: Path

    @classmethod
    def to(cls, task: Task, code: str, inputs: Mapping[str, Receipt]) -> "EqualTasks":
        chunks = {
            name: "".join(receipt.checksums.chunks).encode() for name, receipt in inputs.items()
        }
        contents = {name: short_digest(joined) for name, joined in chunks.items()}
        return cls(Path(EQUAL, Keyed.of(task, contents).key(code)))

    def reuse(self, output: str, store: Path) -> tuple[Checksums, Findings] | None:
        """Make `output` a link to the last one, if that is intact."""
        if not (noted := read_checked(self.note)):
            return None
        earlier = Path(noted["output"])
        checksums, findings = Checksums(**noted["checksums"]), Findings(**noted["findings"])
        if not (checksums.match(earlier) and findings.is_stored(store, quickly=False)):
            return None
        with replacing(Path(output)) as scratch:
            link_or_copy(earlier, scratch)
        return replace(checksums, mtime_ns=Path(output).stat().st_mtime_ns), findings

    def remember(self, output: str, checksums: Checksums, findings: Findings) -> None:
        noted = {"output": output, "checksums": asdict(checksums), "findings": asdict(findings)}
        write_checked(self.note, noted)


def noted_output(note: Path) -> str | None:
    return (read_checked(note) or {}).get("output")
