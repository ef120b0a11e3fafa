"""The measures of listed recordings, with AVQI for each visit that has both of its tasks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from voicedetect.clinical.avqi import Undefined, avqi
from voicedetect.clinical.pitch_range import PitchRange
from voicedetect.clinical.praat import MEASURES
from voicedetect.clinical.recording import Measured, measure_file
from voicedetect.corpora.listing import Listed
from voicedetect.corpora.sheets import plain
from voicedetect.errors import UnusableAudio
from voicedetect.progress import progress

_ABOUT = ("kind", "start_s", "end_s", "pitch_floor_hz", "pitch_ceiling_hz")
COLUMNS = ["path", *MEASURES, "avqi", *_ABOUT, "avqi_status", "remark"]
_OTHER_VOWELS = {"e", "i", "o", "u"}


def measure_all(
    recordings: Sequence[Listed], pitch_range_hz: PitchRange | None = None
) -> list[dict[str, Any]]:
    """A row for each, in their order. A row without `kind` is of an unusable file.

    Without `pitch_range_hz`, the range is chosen for each recording.
    """
    visits, rows = defaultdict(list), dict[int, dict[str, Any]]()
    for at, recording in enumerate(recordings):
        about = recording.about
        visits[about.get("speaker", at), about.get("date"), about.get("visit")].append(at)
    for members in progress(visits.values(), "measuring", unit="visits"):
        heard: list[tuple[str, Measured]] = []
        for at in members:
            recording = recordings[at]
            row = rows[at] = {"path": recording.name, **recording.about}
            try:
                measured = measure_file(recording.source, pitch_range_hz)
            except UnusableAudio as problem:
                row["status"] = str(problem)
                continue
            told = (*_ABOUT, "remark", "status")
            row |= measured.values | {name: getattr(measured, name) for name in told}
            heard.append((recording.about.get("task", ""), measured))
        index = _avqi_of(heard)
        for at in members:
            rows[at] |= index
    return [rows[at] for at in range(len(recordings))]


def _avqi_of(heard: list[tuple[str, Measured]]) -> dict[str, Any]:
    """The first /a/ is used, and all the speech."""
    speech = [own for _, own in heard if own.kind == "speech"]
    vowels = [
        own
        for task, own in sorted(heard, key=lambda pair: plain(pair[0]) != "a")
        if own.kind == "vowel"
        and not _OTHER_VOWELS & {plain(word) for word in task.replace("_", " ").split()}
    ]
    try:
        if not (vowels and speech):
            raise Undefined("needs a manifest's visit with both /a/ and speech")
        if faults := [fault for own in (vowels[0], *speech) for fault in own.faults]:
            raise Undefined(faults[0].message)
        return {"avqi": avqi(vowels[0].sound, [own.sound for own in speech]), "avqi_status": "ok"}
    except Undefined as reason:
        return {"avqi": math.nan, "avqi_status": str(reason)}
