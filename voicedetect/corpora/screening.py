"""Measures every recording of a corpus, and finds all those that cannot be used."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.audio.copies import copy_groups, speckle_signs
from voicedetect.audio.store import FACTS, AudioStore
from voicedetect.corpora.base import Corpus
from voicedetect.errors import UserError, require, some_of
from voicedetect.storage.cache import Cache

CLIPPED_SHARE = 0.001


def survey(corpus: Corpus, cache: Cache) -> Corpus:
    """The corpus with the `FACTS` columns. `problem` is empty for a usable recording."""
    facts = AudioStore(cache).survey(corpus.table["path"].tolist())
    table = corpus.table.join(pd.DataFrame(facts, columns=FACTS))
    readable = table.dropna(subset="digest")
    readable = readable.assign(original=copy_groups(readable["signature"].tolist()))
    table["speckle"] = pd.Series(speckle_signs(readable["signature"].tolist()), readable.index)
    for column in ("label", "speaker"):
        clashes = readable[readable.groupby("original")[column].transform("nunique") > 1]
        for _, copies in clashes.groupby("original"):
            under = some_of(sorted(set(copies[column])))
            table.loc[copies.index, "problem"] = f"the same audio under several {column}s ({under})"
    return replace(corpus, table=table.drop(columns="signature"))


def problem_lines(table: pd.DataFrame) -> list[str]:
    unusable = table[table["problem"] != ""]
    return [f"  {row.path}: {row.problem}" for row in unusable.itertuples()]


def usable(corpus: Corpus, skip_unusable: bool) -> Corpus:
    """A surveyed corpus without its unusable recordings, and with each recording once."""
    table = corpus.table
    if (lines := problem_lines(table)) and (not skip_unusable or len(lines) == len(table)):
        way_out = "Mend them" + ("." if skip_unusable else ", or set skip_unusable=true.")
        heading = f"{len(lines)} of {len(table)} recordings cannot be used:"
        raise UserError("\n".join([heading, *lines, way_out]))
    left_out = corpus.left_out + Counter(p.partition(" (")[0] for p in table["problem"] if p)
    sound = table[table["problem"] == ""]
    distinct = sound.drop_duplicates("digest").astype({"rate": int}).reset_index(drop=True)
    left_out += Counter({"a second copy of a speaker's recording": len(sound) - len(distinct)})
    return replace(corpus, table=distinct, left_out=left_out)


def widest_bandwidth(table: pd.DataFrame) -> int:
    return min(FULL_BAND_HZ, int(table["rate"].max()) // 2)


def check_bandwidth(table: pd.DataFrame, bandwidth_hz: int) -> None:
    narrow = table[table["rate"] < 2 * bandwidth_hz]
    require(
        narrow.empty,
        f"{len(narrow)} of {len(table)} recordings are sampled too low for a bandwidth of "
        f"{bandwidth_hz} Hz: {some_of(narrow['path'].tolist())}. Remove them, or train with "
        f"audio.bandwidth_hz={int(table['rate'].min()) // 2}.",
    )


def clipped_paths(table: pd.DataFrame) -> list[str]:
    return table.loc[table["clipped"] > CLIPPED_SHARE, "path"].tolist()
