"""Measures every recording of a corpus, and finds all those that cannot be used."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from voicedetect.audio import FULL_BAND_HZ
from voicedetect.audio.duplicates import copy_groups, fingerprints, overlapping_pairs
from voicedetect.audio.files import split_fragment
from voicedetect.audio.store import COLUMNS, AudioStore
from voicedetect.corpora.base import Corpus
from voicedetect.errors import UserError, in_words, require, some_of
from voicedetect.storage.cache import Cache

CLIPPED_SHARE = 0.001
_BOUNDARY_S = 0.05  # by which rounded times may make neighbours overlap


def survey(corpus: Corpus, cache: Cache) -> Corpus:
    """Adds each recording's measurements to the table. `problem` is empty if it is usable."""
    rows = AudioStore(cache).survey(corpus.table["path"].tolist())
    table = corpus.table.join(pd.DataFrame(rows, columns=COLUMNS).astype({"code": object}))
    readable = table.dropna(subset="digest")
    readable = readable.assign(original=_originals(readable))
    table["fingerprint"] = pd.Series(fingerprints(readable["signature"].tolist()), readable.index)
    for column in ("label", "speaker"):
        clashes = readable[readable.groupby("original")[column].transform("nunique") > 1]
        for _, copies in clashes.groupby("original"):
            under = some_of(sorted(set(copies[column])))
            reason = f"the same audio, whole or in part, under several {column}s"
            table.loc[copies.index, ["problem", "code"]] = f"{reason} ({under})", reason
    return replace(corpus, table=table.drop(columns="signature"))


def _originals(table: pd.DataFrame) -> np.ndarray:
    """A number that is equal for copies of one recording, and for excerpts of it that overlap."""
    pairs = [
        *enumerate(copy_groups(table["signature"].tolist())),
        *overlapping_pairs(table["landmarks"].tolist()),
        *_stated_overlaps(table["path"].tolist()),
    ]
    if not pairs:
        return np.zeros(0, int)
    links = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(table), len(table)))
    return connected_components(links, directed=False)[1]


def _stated_overlaps(paths: list[str]) -> Iterator[tuple[int, int]]:
    """Enough pairs to link the stretches of one file and channel that intersect."""
    stretches = defaultdict(list)
    for row, (file, wanted) in enumerate(split_fragment(Path(path)) for path in paths):
        source = file, wanted.track, wanted.channel
        stretches[source].append((wanted.start, wanted.end or np.inf, row))
    for spans in stretches.values():
        reach, reaching = 0.0, 0
        for start, end, row in sorted(spans):
            if start < reach - _BOUNDARY_S:
                yield reaching, row
            reach, reaching = max((reach, reaching), (end, row))


def remarks(corpus: Corpus) -> list[str]:
    """Returns the decoder's remarks on usable recordings."""
    remarked = corpus.table[corpus.table["remark"].fillna("") != ""]
    return [f"{row.path}: {row.remark}" for row in remarked.itertuples()]


def problem_lines(table: pd.DataFrame) -> list[str]:
    """Returns a line for each unusable recording, with the reason."""
    unusable = table[table["problem"] != ""]
    return [f"  {row.path}: {row.problem}" for row in unusable.itertuples()]


def usable(corpus: Corpus, skip_unusable: bool) -> Corpus:
    """Returns a surveyed corpus without its unusable recordings, and with each recording once."""
    table = corpus.table
    if (lines := problem_lines(table)) and (not skip_unusable or len(lines) == len(table)):
        way_out = "Mend them" + ("." if skip_unusable else ", or set skip_unusable=true.")
        heading = f"{len(lines)} of {len(table)} recordings cannot be used:"
        raise UserError("\n".join([heading, *lines, way_out]))
    left_out = corpus.left_out + Counter(map(in_words, table["code"].dropna()))
    sound = table[table["problem"] == ""]
    distinct = sound.drop_duplicates("digest").astype({"rate": int}).reset_index(drop=True)
    left_out += Counter({"a second copy of a speaker's recording": len(sound) - len(distinct)})
    return replace(corpus, table=distinct, left_out=left_out)


def widest_bandwidth(table: pd.DataFrame) -> int:
    """Returns the widest bandwidth in Hz that the sample rates of each corpus allow."""
    rates = table.groupby("corpus")["rate"].max() if "corpus" in table else [table["rate"].max()]
    return min(FULL_BAND_HZ, int(min(rates)) // 2)


def check_bandwidth(table: pd.DataFrame, bandwidth_hz: int) -> None:
    """Raises `UserError` if a recording's sample rate is too low for the bandwidth."""
    narrow = table[table["rate"] < 2 * bandwidth_hz]
    require(
        narrow.empty,
        f"{len(narrow)} of {len(table)} recordings are sampled too low for a bandwidth of "
        f"{bandwidth_hz} Hz: {some_of(narrow['path'].tolist())}. Remove them, or train with "
        f"audio.bandwidth_hz={int(table['rate'].min()) // 2}.",
    )


def clipped_paths(table: pd.DataFrame) -> list[str]:
    """Returns the recordings that have many samples at full scale."""
    return table.loc[table["clipped"] > CLIPPED_SHARE, "path"].tolist()
