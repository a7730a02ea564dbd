"""`corpusmill report`: an artifact's account as one HTML page that needs nothing else."""

import re
import unicodedata
from collections import Counter
from itertools import chain, islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from corpusmill.cleaning.verdicts import NEAR_DUPLICATE
from corpusmill.formatting import counted, percent, setting, size
from corpusmill.models import TRAIN
from corpusmill.report import charts, tokens
from corpusmill.report.card import render_card
from corpusmill.report.clusters import Cluster, largest_clusters
from corpusmill.report.dropped import DroppedChoice, dropped_rows
from corpusmill.report.edit_examples import reported_changes
from corpusmill.report.exclusions import with_counted_exclusions
from corpusmill.report.lengths import joint, lengths
from corpusmill.report.quoting import Quoter
from corpusmill.report.runs import stored_runs
from corpusmill.report.scores import Distribution, distributions, numeric_conditions, rounded
from corpusmill.report.summary import edit_lines, is_compared
from corpusmill.rules.reasons import explanation
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.schema import SOURCE, TARGET
from loaders.format.segments import open_rows

SAMPLES = 5  # for each reason
NEAREST = 3  # rows on each side of a threshold
CLUSTERS, COPIES = 10, 2
MOST_SCORES = 40  # distributions


def write_report(folder: Path, out: Path | None, format: str = "html") -> Path:
    record, is_card = Record.open(folder), format == "card"
    name = f"{record.title.replace('@', '-')}.{'md' if is_card else 'html'}"
    out = (out or Path(name)).expanduser()
    if out.is_dir():
        out /= name
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{out} is inside the artifact, which never changes. Name another --out.")
    page = render_card(record) if is_card else render(record)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"Could not write {out}: {error.strerror}. Name another --out.") from None
    return out


def render(record: Record) -> str:
    record = record.for_sharing()
    manifest, quoter = record.manifest, Quoter(record, is_shared=True)
    main = record.main_split
    classes = {name: open_rows(record.folder, manifest, name).classes for name in manifest.splits}
    measured = {
        split: {
            column: found
            for side, column in enumerate(manifest.columns)
            if (found := lengths(table, side))
        }
        for split, table in classes.items()
    }
    plots = [charts.histogram(column, found) for column, found in measured[main].items()]
    if measured[main].keys() >= {SOURCE, TARGET}:
        sides = measured[main][SOURCE], measured[main][TARGET]
        plots.append(charts.heat_map(joint(classes[main], *sides), *sides))
    everything = DroppedChoice.of(manifest)
    dropped = everything.counts(manifest)
    samples = {
        reason: list(
            islice(dropped_rows(record, everything, reason, max(n // SAMPLES, 1)), SAMPLES)
        )
        for reason, n in dropped.items()
    }
    scores = _scores(record, main)
    clusters = _clusters(record) if NEAR_DUPLICATE in dropped else []
    nearest = (edge.below + edge.above for found in scores for edge in found.thresholds)
    members = ([*x.copies, *filter(None, [x.first])] for x in clusters)
    quoter.look_up(chain(*samples.values(), *nearest, *members))
    template = _environment(quoter).get_template("page.html")
    return template.render(
        record=record,
        manifest=manifest,
        main=main,
        is_compared=is_compared(manifest),
        dropped=dropped,
        edits=edit_lines(manifest),
        changes=reported_changes(record, SAMPLES),
        samples=samples,
        scores=[(x, charts.score_histogram(x)) for x in scores[:MOST_SCORES]],
        has_more_scores=len(scores) > MOST_SCORES,
        clusters=clusters,
        notes=list(quoter.notes()),
        settings=with_counted_exclusions(record.settings()),
        lengths=measured,
        plots=plots,
        fits=list(tokens.fits(record, main)),
        uses=[(use, charts.frequencies(use.falling)) for use in tokens.uses(record, main)],
        rare=tokens.RARE,
    )


def _scores(record: Record, split: str) -> list[Distribution]:
    if split != TRAIN or not record.manifest.row_schema.of_kind("field"):
        return []
    runs = stored_runs(record, [TRAIN], is_shared=True)
    conditions = numeric_conditions(record.recipe, record.manifest.row_schema)
    return list(islice(distributions(runs, conditions, NEAREST), MOST_SCORES + 1))


def _clusters(record: Record) -> list[Cluster]:
    runs = list(stored_runs(record, is_shared=True))
    return list(largest_clusters(runs, CLUSTERS, COPIES))


def direction(text: str) -> str:
    """Return that of most letters. `dir=auto` takes the first, in Arabic often a brand's."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def visible(text: str) -> str:
    """Return the text with a sign for each control character, which a browser would not draw."""
    signs = {"\n": "↵", "\t": "⇥"}
    hidden = "[\x00-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]"
    return re.sub(hidden, lambda match: signs.get(match[0], f"‹U+{ord(match[0]):04X}›"), text)


def _environment(quoter: Quoter) -> Environment:
    environment = Environment(
        loader=PackageLoader("corpusmill.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        f.__name__: f
        for f in (counted, direction, explanation, percent, rounded, setting, size, visible)
    }
    environment.filters["quoted"] = quoter.quoted
    environment.filters["number"] = "{:,}".format
    return environment
