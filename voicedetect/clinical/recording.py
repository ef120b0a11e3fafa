"""A file's measures, at its own rate."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voicedetect.audio import RATE
from voicedetect.audio.decode import decode
from voicedetect.audio.listener import listen
from voicedetect.audio.prepare import check_usable, voice_span
from voicedetect.clinical.praat import PITCH_RANGE_HZ, measure_sound, sound_of
from voicedetect.errors import UnusableAudio

MAX_SECONDS = 600
_LONG_SILENCE_S = 0.5
_CPPS_RATE = 10_000


@dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    sound: Any  # the stretch that was measured, as Praat holds it
    start_s: float
    end_s: float
    kind: str  # "vowel" or "speech"
    remark: str

    @property
    def status(self) -> str:
        lacking = [name for name, value in self.values.items() if math.isnan(value)]
        reason = "no pitch" if "f0_hz" in lacking else "too few regular periods"
        return f"{reason} (so no {', '.join(lacking)})" if lacking else "ok"


def measure_file(path: Path, pitch_range_hz: tuple[float, float] = PITCH_RANGE_HZ) -> Measured:
    """Of all of it, as in Praat, but for a long silence at either end, which would lower CPPS."""
    audio = decode(path)
    if (seconds := len(audio.samples) / RATE) > MAX_SECONDS:
        raise UnusableAudio(
            f"over {MAX_SECONDS // 60} minutes (choose a stretch with #t=START,END after the path)"
        )
    voice, speech = listen(check_usable(audio.samples))
    span, rate = voice_span(audio.samples), audio.source_rate
    samples = audio.samples if rate == RATE else decode(path, own_rate=True).samples
    first = round(span.start / RATE * rate) if span.start / RATE > _LONG_SILENCE_S else 0
    is_long = seconds - span.stop / RATE > _LONG_SILENCE_S
    last = round(span.stop / RATE * rate) if is_long else len(samples)
    remarks = [
        audio.remark,
        "this may be no voice" * (voice < 0.5),
        f"{audio.codec} is lossy, which alters these measures" * audio.lossy,
        f"CPPS at under {_CPPS_RATE} Hz does not compare with others" * (rate < _CPPS_RATE),
    ]
    sound = sound_of(samples[first:last], rate)
    return Measured(
        measure_sound(sound, pitch_range_hz),
        sound,
        first / rate,
        last / rate,
        "speech" if speech > 0.5 else "vowel",
        "; ".join(filter(None, remarks)),
    )
