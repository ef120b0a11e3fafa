"""The clinical measures of each file, at its original sample rate, and the AVQI of each visit."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.decode import Audio, decode
from voicedetect.audio.prepare import check_usable, voice_span
from voicedetect.audio.stats import CLIPPED, DROPOUTS, SignalStats, clipping
from voicedetect.clinical.avqi import Undefined, avqi
from voicedetect.clinical.praat import (
    CPPS_PITCH_HZ,
    CPPS_RATE,
    MEASURES,
    PitchRange,
    choose_pitch_range,
    cpps_in_parts,
    measure_periods,
    sound_of,
)
from voicedetect.corpora.listing import Listed
from voicedetect.corpora.names import name_key
from voicedetect.errors import Refusal, UnusableAudio
from voicedetect.progress import progress

MAX_SECONDS = 600
_ABOUT = ("kind", "start_s", "end_s", "pitch_floor_hz", "pitch_ceiling_hz")
COLUMNS = ["path", *MEASURES, "avqi", *_ABOUT, "avqi_status", "remark"]
_OTHER_VOWELS = {"e", "i", "o", "u"}
_LONG_SILENCE_S = 0.5
_SPOILT_BY = {
    CLIPPED: ["shimmer_percent", "shimmer_db"],
    DROPOUTS: [name for name in MEASURES if name != "f0_hz"],
}


@dataclass(frozen=True)
class Measured:
    """The clinical measures of one recording, and how they were taken."""

    values: dict[str, float]
    sound: Any  # the stretch that was measured, as Praat holds it
    start_s: float
    end_s: float
    pitch_floor_hz: float
    pitch_ceiling_hz: float
    kind: str  # "vowel" or "speech"
    faults: list[Refusal]  # of the recording, in the words of `predict`
    remark: str

    @property
    def status(self) -> str:
        """Either "ok", or why each empty measure is empty."""
        reasons = [
            f"{fault.message}, so no {', '.join(_SPOILT_BY[fault])}" for fault in self.faults
        ]
        spoilt = {name for fault in self.faults for name in _SPOILT_BY[fault]}
        if lacking := [n for n in MEASURES if math.isnan(self.values[n]) and n not in spoilt]:
            reason = "no pitch" if "f0_hz" in lacking else "too few regular periods"
            reasons.append(f"{reason} (so no {', '.join(lacking)})")
        return "; ".join(reasons) or "ok"


def measure_file(path: Path, pitch_range_hz: PitchRange | None = None) -> Measured:
    """Measures a file without its DC offset, and without a long silence at either end.

    Without `pitch_range_hz`, the range is chosen to fit the voice. A measure that clipping or
    dropouts would spoil is NaN.
    """
    audio = decode(path)
    if len(audio.samples) / RATE > MAX_SECONDS:
        raise UnusableAudio(
            "too_long",
            f"over {MAX_SECONDS // 60} minutes (choose a stretch with #t=START,END after the path)",
        )
    stats = SignalStats.measure(check_usable(audio.samples), audio.codec, audio.kbps)
    sound, start_s, end_s = _stretch(path, audio)
    # Resampling rounds off the narrowest flat peaks, and those spoil shimmer too.
    unresampled = clipping(sound.values[0].astype(np.float32), audio.source_rate)
    stats = replace(stats, clipping=max(stats.clipping, unresampled))
    floor, ceiling = pitch_range_hz or choose_pitch_range(sound)
    values = {"cpps_db": cpps_in_parts(sound)} | measure_periods(sound, (floor, ceiling))
    found = {CLIPPED: stats.is_clipped(), DROPOUTS: stats.has_dropouts}
    faults = [fault for fault, is_found in found.items() if is_found]
    values |= {name: math.nan for fault in faults for name in _SPOILT_BY[fault]}
    remark = _remark(audio, stats, values["f0_hz"])
    return Measured(values, sound, start_s, end_s, floor, ceiling, stats.kind, faults, remark)


def _stretch(path: Path, audio: Audio) -> tuple[Any, float, float]:
    """The Praat sound to measure, with its start and end in seconds."""
    span, rate = voice_span(audio.samples), audio.source_rate
    samples = audio.samples if rate == RATE else decode(path, keep_rate=True).samples
    start, stop = (round(at / RATE * rate) for at in (span.start, span.stop))
    # A long silence would lower CPPS.
    first = start if start / rate > _LONG_SILENCE_S else 0
    last = stop if (len(samples) - stop) / rate > _LONG_SILENCE_S else len(samples)
    sound = sound_of(samples[first:last], rate)
    # Praat counts an offset as part of each period's amplitude, which changes shimmer.
    sound.values[0] -= samples[start:stop].mean(dtype=np.float64)
    return sound, first / rate, last / rate


def _remark(audio: Audio, stats: SignalStats, pitch_hz: float) -> str:
    remarks = [audio.remark] if audio.remark else []
    if stats.voice < 0.5:
        remarks.append("this may be no voice")
    if audio.lossy:
        remarks.append(f"{audio.codec} is lossy, which alters these measures")
    if audio.source_rate < CPPS_RATE:
        remarks.append(f"CPPS at under {CPPS_RATE} Hz does not compare with others")
    lowest, highest = CPPS_PITCH_HZ
    if pitch_hz < lowest or pitch_hz > highest:
        remarks.append(f"CPPS may be too low, with a pitch outside {lowest} to {highest} Hz")
    return "; ".join(remarks)


def measure_all(
    recordings: Sequence[Listed], pitch_range_hz: PitchRange | None = None
) -> list[dict[str, Any]]:
    """Returns a row of measures for each recording. The row of an unusable file has no `kind`.

    Without `pitch_range_hz`, the range is chosen for each recording.
    """
    visits, rows = defaultdict(list), dict[int, dict[str, Any]]()
    for at, recording in enumerate(recordings):
        about = recording.about
        visits[about.get("speaker", at), about.get("date"), about.get("visit")].append(at)
    for members in progress(visits.values(), "measuring", unit="visits"):
        takes: list[tuple[str, Measured]] = []
        for at in members:
            recording = recordings[at]
            row = rows[at] = {"path": recording.name, **recording.about}
            try:
                measured = measure_file(recording.source, pitch_range_hz)
            except UnusableAudio as problem:
                row["status"] = str(problem)
                continue
            fields = (*_ABOUT, "remark", "status")
            row |= measured.values | {name: getattr(measured, name) for name in fields}
            takes.append((recording.about.get("task", ""), measured))
        index = _avqi_of(takes)
        for at in members:
            rows[at] |= index
    return [rows[at] for at in range(len(recordings))]


def _avqi_of(takes: list[tuple[str, Measured]]) -> dict[str, Any]:
    """Returns a visit's AVQI columns, from its first /a/ and all its speech."""
    speech = [take for _, take in takes if take.kind == "speech"]
    vowels = [
        take
        for task, take in sorted(takes, key=lambda pair: name_key(pair[0]) != "a")
        if take.kind == "vowel"
        and not _OTHER_VOWELS & {name_key(word) for word in task.replace("_", " ").split()}
    ]
    try:
        if not (vowels and speech):
            raise Undefined("needs a manifest's visit with both /a/ and speech")
        if faults := [fault for take in (vowels[0], *speech) for fault in take.faults]:
            raise Undefined(faults[0].message)
        return {"avqi": avqi(vowels[0].sound, [take.sound for take in speech]), "avqi_status": "ok"}
    except Undefined as reason:
        return {"avqi": math.nan, "avqi_status": str(reason)}
