"""A twin of a run that excludes rows and skips steps, and is asked what it has had.

It is judged by the batches alone, in which the field `n` tells each stored row from all others.
"""

import json
from collections import Counter

import numpy as np
import torch

from loaders import InputError, Mix
from tests.loaders.making import plain

NULL = -100
IDS = "input_ids", "source", "target", "target_input", "tokens"


def is_packed(batch):
    return batch["n"].ndim == 2


def by_row(batch, matrix):
    """Return a matrix with a line for each of a batch's rows. A preference has two in a batch."""
    return torch.cat(matrix.flatten(1).split(len(batch["n"])), dim=1)


def counts(batch):
    """Return the tokens and the labels at each place of `n`."""
    if is_packed(batch):
        return (batch["n"] != NULL).long(), (batch["labels"] != NULL).long()
    if "source_len" in batch:
        return batch["source_len"] + batch["target_len"], batch["target_len"]
    if "tokens" in batch:
        labels = (batch.get("labels", batch["tokens"][..., 1:]) != NULL).sum((1, 2))
        return labels + 1, labels * (batch["index"] >= 0)
    is_label = batch["labels"] != NULL if "labels" in batch else batch["completion_mask"]
    return by_row(batch, batch["attention_mask"]).sum(1), by_row(batch, is_label).sum(1)


class Twin:
    def __init__(self, split, rng):
        self.rng, self.state, self.excluded, self.batches = rng, None, set(), {}
        self.tokenizer = split.tokenizers[split.columns[-1]]
        self.corpus = dict(zip(*self.columns(split, "n", "corpus"), strict=True))
        self.had = Counter()  # by corpus, and the name of a count

    @staticmethod
    def columns(split, *names):
        stored = split.stored(np.arange(len(split)))
        corpora = [split.groups[group].corpus for group in split.group_of(stored)]
        found = {"n": split.rows.fields["n"].take(stored)[0].tolist(), "corpus": corpora}
        return [found[name] for name in names]

    def follow(self, make, world_size, strict, expected):
        """Take the steps that gave these batches, by epoch and number, but for some at random."""
        ranks = [make(rank=rank, world_size=world_size) for rank in range(world_size)]
        for loader in ranks if self.state else ():
            loader.load_state_dict(json.loads(json.dumps(self.state)), strict=strict)
        data, self.make, self.shifts = make.args[0], make, make.keywords.get("shift", False)
        self.sources = dict(data.sources) if isinstance(data, Mix) else {None: data}
        loops, steps = [loader.forever() for loader in ranks], list(expected)[::world_size]
        round = []  # the batches of an optimizer step, while no call has come within it
        while steps:
            if self.rng.random() < 0.2 and self._skip(ranks, steps):
                round = []
                continue
            if self.rng.random() < 0.25:
                self._exclude(ranks, expected[self.rng.choice(steps)])
                round = []
            (epoch, first), is_first = steps.pop(0), self._begins_a_step(ranks[0])
            step = [next(loop) for loop in loops]
            for number, batch in enumerate(step, first):
                self._check_batch(batch, expected[epoch, number])
                self.batches[epoch, number] = batch
                self._count(batch)
            round = step if is_first else round and round + step
            if "step_tokens" in step[0] and len(round) == make.keywords["accumulate"] * world_size:
                labels = sum(int(self._labels(batch).sum()) for batch in round)
                assert {int(batch["step_tokens"]) for batch in round} == {labels}
        states = [loader.state_dict() for loader in ranks]
        assert all(state == states[0] for state in states)
        self.state = states[0]

    def check_answers(self, are_rows_whole):
        """Ask a new loader, which has only the last state."""
        loader, now = self.make(), (self.state["epoch"], self.state["batch"])
        loader.load_state_dict(self.state)
        name, split = self.rng.choice(list(self.sources.items()))
        (ns,) = self.columns(split, "n")
        index = self.rng.sample(range(len(split)), min(len(split), 12))
        lines = []
        for epoch in range(now[0] + 1):
            batches = range(now[1]) if epoch == now[0] else None
            lines += loader.steps_of(index, name, epoch=epoch, batches=batches).values.tolist()
        assert {tuple(line[:3]) for line in lines} == {
            (row, *number)
            for number, batch in self.batches.items()
            for row in index
            if ns[row] in batch["n"]
        }

        for epoch, number in self.rng.sample(sorted(self.batches), min(3, len(self.batches))):
            batch, frame = self.batches[epoch, number], loader.trace(number, epoch)
            assert plain(loader.batch(number, epoch)) == plain(batch)
            places = (batch["n"] != NULL).nonzero()
            held = zip(places[:, 0].tolist(), batch["n"][batch["n"] != NULL].tolist(), strict=True)
            assert set(zip(frame["row"], frame["n"], strict=True)) == set(held)
            asked = frame[frame["n"].isin([ns[row] for row in index])]
            assert sorted(asked[["n", "start", "end"]].values.tolist()) == sorted(
                [ns[line[0]], *line[3:]] for line in lines if line[1:3] == [epoch, number]
            )
            self._check_offsets(batch, frame)

        account = loader.account()
        assert account["is_exact"].all()
        for what in ["tokens", "labels", "rows"][: 3 if are_rows_whole else 2]:
            by_corpus = account.groupby("corpus")[what].sum().to_dict()
            assert by_corpus == {corpus: self.had[corpus, what] for corpus in by_corpus}

    def _begins_a_step(self, loader):
        position = loader._progress.position
        steps, number = loader._run.steps(loader._rank_changes(position), position)
        return number % steps.round == 0

    def _skip(self, ranks, steps):
        count = self.rng.randint(1, len(steps))
        try:
            ranks[0].skip(count)
        except InputError as error:
            assert "within an optimizer step" in str(error)
            return False
        for loader in ranks[1:]:
            loader.skip(count)
        assert self._begins_a_step(ranks[0])
        del steps[:count]
        return True

    def _exclude(self, ranks, batch):
        """Exclude one row of a batch that is to come, or now and then all of them."""
        ns = batch["n"][batch["n"] != NULL].tolist()
        ns = set(ns if self.rng.random() < 0.3 else self.rng.sample(ns, 1))
        self.excluded |= ns
        for name, split in self.sources.items():
            index = [row for row, n in enumerate(*self.columns(split, "n")) if n in ns]
            for loader in ranks:
                loader.exclude(index, name)

    def _check_batch(self, batch, whole):
        is_gone = torch.isin(whole["n"], torch.tensor([*self.excluded, -1]))
        if is_packed(whole):
            wanted = whole | {"n": whole["n"].masked_fill(is_gone, NULL)}
            wanted["input_ids"] = whole["input_ids"].masked_fill(is_gone, self.tokenizer.pad_id)
            if self.shifts:  # a label belongs to the next token, and a row's last to its own
                is_gone = torch.cat([is_gone[:, 1:], is_gone[:, -1:]], dim=1)
            wanted["labels"] = whole["labels"].masked_fill(is_gone, NULL)
            assert all(plain(batch)[x] == y for x, y in plain(wanted).items() if x != "step_tokens")
            return
        is_filler = batch["n"] == NULL
        assert self._rows(batch, ~is_filler) == self._rows(whole, ~is_gone)
        if "tokens" in whole or self.make.keywords.get("pad_to_max_len"):
            assert is_filler.equal(is_gone) and self._shapes(batch) == self._shapes(whole)
        else:
            assert is_filler.sum() == is_gone.all()
        assert (batch["index"][is_filler] == -1).all() and not counts(batch)[1][is_filler].any()
        for ids in (by_row(batch, batch[key])[is_filler] for key in IDS if key in batch):
            assert set(ids.flatten().tolist()) <= set(self.tokenizer.special_ids)

    @staticmethod
    def _shapes(batch):
        return {key: value.shape for key, value in batch.items() if torch.is_tensor(value)}

    def _rows(self, batch, is_chosen):
        """Return all that a batch has of some rows, without padding."""
        found = {}
        for key, values in batch.items():
            if torch.is_tensor(values) and values.ndim == 1:
                found[key] = values[is_chosen].tolist()
            elif torch.is_tensor(values) and values.ndim:
                pad = self.tokenizer.pad_id if key in IDS else NULL if key == "labels" else 0
                found[key] = [row[row != pad].tolist() for row in by_row(batch, values)[is_chosen]]
        return found

    def _labels(self, batch):
        labels = counts(batch)[1].clone()
        if is_packed(batch) and self.shifts:
            labels[:, 1:] = counts(batch)[1][:, :-1]
            labels[:, -1] += counts(batch)[1][:, -1]
        if is_packed(batch):
            labels[:, 0] = 0
        return labels

    def _count(self, batch):
        is_real = batch["index"] >= 0
        columns = batch["n"], counts(batch)[0], self._labels(batch)
        for n, tokens, labels in zip(
            *(x[is_real].flatten().tolist() for x in columns), strict=True
        ):
            if n != NULL:
                self.had[self.corpus[n], "tokens"] += tokens
                self.had[self.corpus[n], "labels"] += labels
                self.had[self.corpus[n], "rows"] += 1

    def _check_offsets(self, batch, frame):
        """The stored ids from `start` to `end` are the row's text, unless it is drawn or blank."""
        special = self.tokenizer.special_ids
        for row, lines in frame.groupby("row"):
            pieces = []
            for name, index, start, end in lines[["source", "index", "start", "end"]].values:
                split = self.sources.get(name, next(iter(self.sources.values())))
                if split.drawing or batch["index"][row] < 0 or "completion_mask" in batch:
                    return
                pieces += torch.cat([split[index][x] for x in split.columns])[start:end].tolist()
            keys = [key for key in IDS if key in batch and key != "target_input"]
            ids = torch.cat([batch[key][row].flatten() for key in keys]).tolist()
            assert [x for x in pieces if x not in special] == [x for x in ids if x not in special]
