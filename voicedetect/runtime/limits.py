"""What a detector can judge: recordings like those it was trained on, or was shown to withstand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from voicedetect.audio.stats import (
    BAND_EDGES_HZ,
    CLIPPED,
    DROPOUTS,
    MOST_CLIPPING,
    MOST_PLATEAU,
    SignalStats,
    bands_under,
)
from voicedetect.errors import Refusal

NOT_A_VOICE = 0.5
_OTHER_TASK = 0.8
_NEARLY_ALL = 0.9
_USUAL_BANDWIDTH_SHARE, _USUAL_KBPS = 0.75, 28.0
_TAIL = 0.005  # of the training recordings may lie beyond each learnt limit
_BAND_MARGIN_DB = 10.0
_HIGHEST_PITCH_HZ = 500
# Healthy SVD vowels stay under -11 dB with noise added at 10 dB, and sentences under -8 at 20.
_APERIODIC_DB, _MASKED_DB, _SURELY_A_VOICE = -7.0, 8.0, 0.9
_TASKS = {"vowel": "a held vowel", "speech": "running speech"}
_RETRAIN = "or train on such recordings"
_NOISY = Refusal(
    "too_noisy", f"too noisy (record in a quieter room or nearer the microphone, {_RETRAIN})"
)


@dataclass(frozen=True)
class _Excess:
    """Something of which a recording may have `margin` more than nearly all in training."""

    measure: Callable[
        [SignalStats, int], Any
    ]  # of stats and the detector's bandwidth; one or several
    margin: float
    refusal: Refusal
    task: str | None = None  # the only one for which it is checked
    may_be_breath: bool = False


_EXCESSES = {
    "flatness_db": _Excess(lambda stats, _: -stats.channel.crest_db, 1.5, CLIPPED),
    "noise_db": _Excess(
        lambda stats, bandwidth_hz: stats.channel.noise_db(bandwidth_hz),
        2.0,
        _NOISY,
        may_be_breath=True,
    ),
    # A vowel that cannot be held for long is a symptom.
    "shortness_db": _Excess(
        lambda stats, _: -10 * np.log10(stats.seconds),
        1.5,
        Refusal(
            "too_short",
            "too short (much shorter than the training recordings; record the whole task)",
        ),
        task="speech",
    ),
    # In a held vowel, the quietest moments are the voice itself.
    "floors_db": _Excess(
        lambda stats, bandwidth_hz: stats.channel.floors_db[: bands_under(bandwidth_hz)],
        4.0,
        Refusal(
            "too_noisy",
            f"too noisy (hum or a fan fills the pauses; record in a quieter room, {_RETRAIN})",
        ),
        task="speech",
        may_be_breath=True,
    ),
    "even_noise_db": _Excess(
        lambda stats, bandwidth_hz: stats.channel.even_noise_db(bandwidth_hz),
        0.0,
        _NOISY,
        task="vowel",
        may_be_breath=True,
    ),
    "echo_db": _Excess(
        lambda stats, _: -stats.channel.decay_db,
        0.5,
        Refusal(
            "too_much_echo",
            f"too much echo (record nearer the microphone or in a softer room, {_RETRAIN})",
        ),
        task="speech",
    ),
}


@dataclass(frozen=True)
class Limits:
    """With the defaults, the checks that need nothing from training."""

    bandwidth_hz: float  # the least that a recording must really have
    voice: float = NOT_A_VOICE
    kbps: float = _USUAL_KBPS
    plateau: float = MOST_PLATEAU
    task: str | None = None
    bands_db: list[list[float]] | None = None  # the lowest and highest level of each band
    most: dict[str, Any] = field(default_factory=dict)  # of each of the `_EXCESSES`
    clipping: float | None = None  # older checkpoints store none

    @property
    def most_clipping(self) -> float:
        """Where none is stored, a widened plateau shows that training had clipped recordings."""
        return self.clipping or (1.0 if self.plateau > MOST_PLATEAU else MOST_CLIPPING)

    @classmethod
    def usual(cls, bandwidth_hz: int) -> Self:
        return cls(_USUAL_BANDWIDTH_SHARE * bandwidth_hz)

    @classmethod
    def around(
        cls,
        trained: Sequence[SignalStats],
        speakers: int,
        bandwidth_hz: int,
        withstood: Sequence[Sequence[SignalStats]] = (),
    ) -> Self:
        """`withstood` has the stats of the copies under each degradation that did no harm."""
        groups = [trained, *withstood]
        everything = [stats for group in groups for stats in group]
        shares = {"speech": np.mean([stats.speech > 0.5 for stats in trained])}
        shares["vowel"] = 1 - shares["speech"]
        is_voice = np.mean([stats.voice >= NOT_A_VOICE for stats in trained]) >= _NEARLY_ALL
        bands = np.array(
            [stats.channel.bands_db[: bands_under(bandwidth_hz)] for stats in everything]
        )

        task = next((task for task, share in shares.items() if share >= _NEARLY_ALL), None)

        def most(measure: Callable[[SignalStats, int], Any]) -> np.ndarray:
            measured = [np.array([measure(stats, bandwidth_hz) for stats in g]) for g in groups]
            return np.max(
                [_upper_limit(group, min(speakers, len(group))) for group in measured], axis=0
            )

        def tail(values: list[list[float]], share: float) -> list[float]:
            return [float(np.quantile(group, share)) for group in values if group]

        # A stray recording or two show nothing, so each of these is a group's 5% point.
        widths = tail([[f.channel.bandwidth_hz for f in g] for g in groups], 0.05)
        rates = tail(
            [[f.kbps or np.inf for f in g] for g in groups if any(f.kbps for f in g)], 0.05
        )
        plateaus = tail([[f.channel.plateau for f in g] for g in groups], 0.95)
        clippings = tail([[f.clipping for f in g] for g in groups], 0.95)
        return cls(
            bandwidth_hz=min(_USUAL_BANDWIDTH_SHARE * bandwidth_hz, 0.8 * min(widths)),
            voice=NOT_A_VOICE if is_voice else 0.0,
            kbps=min([_USUAL_KBPS, *(0.8 * rate for rate in rates if rate < np.inf)]),
            plateau=max(MOST_PLATEAU, 1.5 * max(plateaus)),
            clipping=max(MOST_CLIPPING, 1.5 * max(clippings)),
            task=task,
            most={
                name: (most(excess.measure) + excess.margin).round(1).tolist()
                for name, excess in _EXCESSES.items()
                if excess.task in (None, task)
            },
            bands_db=[
                (side * (_upper_limit(side * bands, speakers) + _BAND_MARGIN_DB)).round(1).tolist()
                for side in (-1, 1)
            ],
        )

    def widened(self, other: Self) -> Self:
        """Admits what either does, for the same task."""
        most = {k: np.maximum(v, other.most.get(k, v)).tolist() for k, v in self.most.items()}
        bands = None
        if self.bands_db and other.bands_db:
            lowest, highest = np.array([self.bands_db, other.bands_db]).swapaxes(0, 1)
            bands = [lowest.min(0).tolist(), highest.max(0).tolist()]
        return replace(
            self,
            bandwidth_hz=min(self.bandwidth_hz, other.bandwidth_hz),
            kbps=min(self.kbps, other.kbps),
            plateau=max(self.plateau, other.plateau),
            clipping=max(self.most_clipping, other.most_clipping),
            bands_db=bands,
            most=most,
        )

    def refusal(self, stats: SignalStats, bandwidth_hz: int) -> Refusal | None:
        """Why such a recording gets no score, and what to do about it."""
        channel = stats.channel
        if stats.voice < self.voice:
            way_out = "check the file, and that it holds the microphone's channel"
            return Refusal("not_a_voice", f"not a voice ({way_out})")
        if channel.bandwidth_hz < self.bandwidth_hz:
            return Refusal(
                "narrowband",
                f"narrowband (nothing above {channel.bandwidth_hz:.0f} Hz; use the original "
                "recording, or train with a lower audio.bandwidth_hz)",
            )
        if 0 < stats.kbps < self.kbps:
            return Refusal(
                "too_compressed",
                f"too compressed ({stats.codec} at {stats.kbps:.0f} kb/s; use the original "
                f"recording, {_RETRAIN})",
            )
        if stats.is_clipped(self.plateau, self.most_clipping):
            return CLIPPED
        if stats.has_dropouts:
            return DROPOUTS
        if (
            self.task not in (None, stats.kind)
            and max(stats.speech, 1 - stats.speech) > _OTHER_TASK
        ):
            way_out = f"this is {_TASKS[stats.kind]}; record {_TASKS[str(self.task)]}"
            return Refusal("wrong_task", f"wrong task ({way_out})")
        for name, most in self.most.items():
            excess = _EXCESSES[name]
            is_waived = excess.may_be_breath and _is_breath(stats, bandwidth_hz)
            if not is_waived and np.any(np.greater(excess.measure(stats, bandwidth_hz), most)):
                return excess.refusal
        return self._strange_band(channel.bands_db)

    def _strange_band(self, levels: list[float]) -> Refusal | None:
        for band, (level, lowest, highest) in enumerate(
            zip(levels, *self.bands_db or ([], []), strict=False)
        ):
            # A held vowel leaves empty whatever lies under its pitch, or between its harmonics.
            may_be_empty = self.task == "vowel" and BAND_EDGES_HZ[band + 1] <= _HIGHEST_PITCH_HZ
            if level > highest or (level < lowest and not may_be_empty):
                return Refusal(
                    "unlike_training",
                    f"unlike the training recordings (far {'less' if level < lowest else 'more'} "
                    f"sound at {BAND_EDGES_HZ[band]} to {BAND_EDGES_HZ[band + 1]} Hz; use their "
                    f"microphone without filters, {_RETRAIN})",
                )
        return None


def _is_breath(stats: SignalStats, bandwidth_hz: int) -> bool:
    """Whether the voice has far more noise of its own than its room can have added."""
    channel = stats.channel
    room_db = channel.floor_db if stats.speech > 0.5 else channel.noise_db(bandwidth_hz).max()
    is_hoarse = stats.voice > _SURELY_A_VOICE and channel.aperiodic_db > _APERIODIC_DB
    return is_hoarse and bool(room_db < channel.aperiodic_db - _MASKED_DB)


def _upper_limit(values: np.ndarray, count: int) -> np.ndarray:
    """For each column, what all but `_TAIL` of new rows should stay under.

    `count` is of speakers, as one speaker's recordings share a voice and a room.
    """
    from scipy.stats import t

    low, middle, high, observed = np.quantile(values, [0.16, 0.5, 0.84, 1 - _TAIL], axis=0)
    reach = t.ppf(1 - _TAIL, max(count / 2, 2)) * np.sqrt(1 + 1 / count)
    expected = middle + reach * np.maximum((high - low) / 2, 1)
    # With hundreds of speakers, the tail itself has been seen.
    return observed if count * _TAIL >= 2 else np.maximum(observed, expected)
