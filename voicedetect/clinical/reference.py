"""The range of each measure in a cohort, against which a patient's is shown."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from voicedetect.audio.store import VERSION
from voicedetect.clinical.measure import measure_file
from voicedetect.clinical.praat import MEASURES, praat_version
from voicedetect.errors import UnusableAudio
from voicedetect.progress import progress
from voicedetect.storage.cache import STATS_FOLDER, Cache, read_record, write_record

QUANTILES = (0.05, 0.5, 0.95)
_SPEAKERS, _FEWEST = 100, 5
_MEASURES_VERSION = 2  # raise when `measure_file` gives other values


def reference_ranges(table: pd.DataFrame, groups: pd.Series, cache: Cache) -> dict[str, Any]:
    """Returns each group's `speakers` and each measure's `QUANTILES`, from a sample of a task."""
    drawn = table.assign(group=groups).sort_values("digest").drop_duplicates(["group", "speaker"])
    drawn = drawn.groupby("group").head(max(_SPEAKERS // groups.nunique(), 4 * _FEWEST))
    version = f"praat-{praat_version()}-{VERSION}-{_MEASURES_VERSION}"
    folder = cache.subfolder(STATS_FOLDER) / version
    rows = []
    for row in progress(list(drawn.itertuples()), "clinical measures", unit="files"):
        with suppress(UnusableAudio):
            if (values := read_record(file := folder / f"{row.digest}.json")) is None:
                write_record(file, values := measure_file(Path(row.path)).values)
            rows.append({"group": row.group, **values})
    ranges = {}
    for group, members in pd.DataFrame(rows, columns=["group", *MEASURES]).groupby("group"):
        names = [name for name in MEASURES if members[name].count() >= _FEWEST]
        quantiles = {name: members[name].quantile(QUANTILES).round(2).tolist() for name in names}
        ranges[group] = {"speakers": len(members), **quantiles}
    return ranges
