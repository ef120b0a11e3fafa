"""Several corpora as one, each of which becomes a site."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.components import Spec
from voicedetect.corpora.base import ASKED, OPTIONAL, Corpus, Reader
from voicedetect.corpora.headers import ignored_note
from voicedetect.corpora.names import canonical_id
from voicedetect.errors import require, some_of
from voicedetect.storage.cache import Cache


@dataclass
class Several(Reader):
    """Joins corpora into one, in which each is a site. See `conf/data/several.yaml`."""

    corpora: dict[str, Any]  # by name, the settings of each one's reader
    same_speakers: bool | None = None  # whether equal IDs in two corpora are one person

    def read(self, cache: Cache) -> Corpus:
        """Lists the recordings of all the corpora."""
        return self.read_for(cache, None)

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        """Lists the recordings of all the corpora, with a target's `column` as `ASKED`."""
        given = {name: settings for name, settings in self.corpora.items() if settings}
        require(
            len(given) > 1
            and all(
                isinstance(settings, dict) and "part" in settings for settings in given.values()
            ),
            "data=several needs two corpora or more. Add each like this: "
            "+data@data.corpora.svd=svd data.corpora.svd.path=DIR",
        )
        parts = {
            name: Spec.from_dict(settings).without("name").build(Reader).read_for(cache, column)
            for name, settings in sorted(given.items())
        }
        speakers = _speakers(parts, self.same_speakers)
        tables = [_rows(name, part, speakers[name]) for name, part in parts.items()]
        table = pd.concat(tables, ignore_index=True)
        task = " + ".join(sorted(set(table["task"])))
        # With one task in each, they are taken for the same, whatever each corpus calls it.
        if all(part.table["task"].nunique() == 1 for part in parts.values()):
            task = " or ".join(sorted(set(table["task"]) - {""}))
            table["task"] = task
        return Corpus(
            "several",
            None,
            task,
            table,
            sum((part.left_out for part in parts.values()), Counter[str]()),
            any(part.synthetic for part in parts.values()),
            [note for part in parts.values() for note in part.notes + ignored_note(part.ignored)],
        )


def _speakers(parts: dict[str, Corpus], same_speakers: bool | None) -> dict[str, dict[str, str]]:
    """For each corpus, maps its speaker IDs to IDs that hold across all the corpora."""
    require(isinstance(same_speakers, bool | None), "data.same_speakers must be true or false.")
    first: dict[str, tuple[str, str]] = {}  # an ID's first corpus, and its full ID there
    speakers = {}
    # Public corpora come first. They are numbered separately, so they need no question.
    for name, part in sorted(parts.items(), key=lambda item: item[1].identity is None):
        full_ids = {s: f"{part.identity or name}/{s}" for s in part.table["speaker"].unique()}
        shared = {s: first[canonical_id(s)] for s in full_ids if canonical_id(s) in first}
        if shared and part.identity is None:
            others = some_of(sorted({corpus for corpus, _ in shared.values()}))
            require(
                same_speakers is not None,
                f"{name} shares {len(shared)} speaker ID(s) with {others}: "
                f"{some_of(list(shared))}. "
                "Set data.same_speakers=true and folds=5 if equal IDs are the same people, or "
                "data.same_speakers=false if the corpora were numbered separately.",
            )
            if same_speakers:
                full_ids |= {speaker: full for speaker, (_, full) in shared.items()}
        first = {canonical_id(speaker): (name, full) for speaker, full in full_ids.items()} | first
        speakers[name] = full_ids
    return speakers


def _rows(name: str, part: Corpus, speakers: dict[str, str]) -> pd.DataFrame:
    table = part.table.filter(["path", "speaker", ASKED, "rater", *OPTIONAL])
    if "rater" in table:
        table["rater"] = f"{name}/" + table["rater"]
    return table.assign(
        id_in_corpus=table["speaker"],
        speaker=table["speaker"].map(speakers),
        site=name,
        corpus=name,
        visit=table["visit"].map(lambda visit: str(visit or "")),
    )
