"""Several corpora as one, each of which becomes a site."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.corpora.base import ASKED, OPTIONAL, Corpus, Reader
from voicedetect.errors import require
from voicedetect.parts import Spec
from voicedetect.storage.cache import Cache


@dataclass
class Several(Reader):
    corpora: dict[str, Any]  # by name, the settings of each one's reader

    def read(self, cache: Cache) -> Corpus:
        return self.read_for(cache, None)

    def read_for(self, cache: Cache, column: str | None) -> Corpus:
        given = {name: own for name, own in self.corpora.items() if own}
        require(
            len(given) > 1
            and all(isinstance(own, dict) and "part" in own for own in given.values()),
            "data=several needs two corpora or more. Add each like this: "
            "+data@data.corpora.svd=svd data.corpora.svd.path=DIR",
        )
        parts = {
            name: Spec.from_plain(own).without("name").build(Reader).read_for(cache, column)
            for name, own in sorted(given.items())
        }
        table = pd.concat([_rows(name, part) for name, part in parts.items()], ignore_index=True)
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
            [note for part in parts.values() for note in part.notes],
        )


def _rows(name: str, part: Corpus) -> pd.DataFrame:
    """Equal IDs in two corpora are two people, unless it is one public corpus twice."""
    table = part.table.filter(["path", "speaker", ASKED, *OPTIONAL])
    return table.assign(
        id_in_corpus=table["speaker"],
        speaker=f"{part.identity or name}/" + table["speaker"],
        site=name,
        corpus=name,
        visit=table["visit"].map(lambda visit: str(visit or "")),
    )
