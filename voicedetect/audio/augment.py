"""Data augmentation: simulated rooms, noise, microphones and lossy codecs."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import av
import numpy as np
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

from voicedetect.audio import FULL_BAND_HZ, RATE
from voicedetect.audio.decode import decode
from voicedetect.audio.prepare import level_dbfs, low_pass, sound_span
from voicedetect.errors import require, require_between, require_count
from voicedetect.storage.digests import digest_of

Range = tuple[float, float] | None
ECHO_BELOW_DB = 10
COLOUR_KNOTS_HZ = np.geomspace(62.5, FULL_BAND_HZ, 8)
_LIMITS = {
    "reverb_rt60_s": (0.01, 5),
    "reverb_below_db": (-10, 60),
    "noise_snr_db": (-10, 100),
    "colour_db": (0, 20),
    "low_cut_hz": (20, 1000),
    "band_limit_hz": (1000, FULL_BAND_HZ),
    "gain_db": (-40, 40),
    "aac_kbps": (8, 96),
    "opus_kbps": (6, 128),
}


@dataclass(frozen=True)
class Augmentation:
    """The `augment.*` settings. Calling it returns a randomly degraded copy of a waveform.

    Each effect that has a range is applied with `probability`, in the order from room to codec.
    A copy passes through one codec at most.
    """

    name: str = "custom"
    copies: int = 1
    probability: float = 0.5
    reverb_rt60_s: Range = None
    reverb_below_db: Range = None  # how far under the direct sound; null is 10
    noise_snr_db: Range = None
    colour_db: Range = None  # the SD of a microphone's gain from octave to octave
    low_cut_hz: Range = None
    band_limit_hz: Range = None
    gain_db: Range = None
    mp3_kbps: Sequence[int] | None = None
    aac_kbps: Range = None
    opus_kbps: Range = None

    def __post_init__(self) -> None:
        require_count("augment.copies", self.copies)
        require_between("augment.probability", self.probability, 0, 1)
        for name, (low, high) in _LIMITS.items():
            if (span := getattr(self, name)) is not None:
                require(
                    isinstance(span, list | tuple) and len(span) == 2,
                    f"augment.{name} must be [lowest,highest] or null.",
                )
                require_between(f"augment.{name}", span[0], low, high)
                require_between(f"augment.{name}", span[1], span[0], high)
        bit_rates(self.mp3_kbps)

    def __call__(self, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        def chosen() -> bool:
            return random.random() < self.probability

        if self.reverb_rt60_s and chosen():
            below = self.reverb_below_db
            below_db = random.uniform(*below) if below else ECHO_BELOW_DB
            samples = _reverberate(samples, random.uniform(*self.reverb_rt60_s), below_db, random)
        if self.noise_snr_db and chosen():
            samples = _add_noise(samples, random.uniform(*self.noise_snr_db), random)
        if self.colour_db and chosen():
            samples = _colour(samples, random.uniform(*self.colour_db), random)
        if self.low_cut_hz and chosen():
            hz = np.exp(random.uniform(*np.log(self.low_cut_hz)))
            samples = sosfilt(butter(2, hz, "high", fs=RATE, output="sos"), samples)
        if self.band_limit_hz and chosen():
            samples = low_pass(samples, round(random.uniform(*self.band_limit_hz), -2))
        if self.gain_db and chosen():
            samples = samples * 10 ** (random.uniform(*self.gain_db) / 20)
        rates = {"mp3": self.mp3_kbps, "aac": self.aac_kbps, "opus": self.opus_kbps}
        if (codecs := [codec for codec, kbps in rates.items() if kbps]) and chosen():
            samples = self._code(samples, codecs[random.integers(len(codecs))], random)
        return samples.astype(np.float32)

    def _code(self, samples: np.ndarray, codec: str, random: np.random.Generator) -> np.ndarray:
        if codec == "mp3":
            return mp3_round_trip(samples, int(random.choice(bit_rates(self.mp3_kbps))))
        kbps = np.exp(random.uniform(*np.log(getattr(self, f"{codec}_kbps"))))
        return round_trip(samples, codec, round(kbps))


def _reverberate(
    samples: np.ndarray, rt60_s: float, below_db: float, random: np.random.Generator
) -> np.ndarray:
    """The direct sound, then exponentially decaying noise."""
    taps = int(rt60_s * RATE)
    response = random.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
    response *= 10 ** (-below_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)]


def _colour(samples: np.ndarray, spread_db: float, random: np.random.Generator) -> np.ndarray:
    hz = np.fft.rfftfreq(1024, 1 / RATE).clip(COLOUR_KNOTS_HZ[0])
    knots_db = random.normal(0, spread_db, len(COLOUR_KNOTS_HZ))
    gains = 10 ** (np.interp(np.log(hz), np.log(COLOUR_KNOTS_HZ), knots_db) / 20)
    return fftconvolve(samples, np.fft.fftshift(np.fft.irfft(gains))[1:], "same")


def _add_noise(samples: np.ndarray, snr_db: float, random: np.random.Generator) -> np.ndarray:
    """Noise of a random colour between white and brown."""
    noise = lfilter([1], [1, -random.uniform(0, 0.98)], random.standard_normal(len(samples)))
    gain_db = level_dbfs(samples[sound_span(samples)]) - snr_db - level_dbfs(noise)
    return samples + noise * 10 ** (gain_db / 20)


@dataclass(frozen=True)
class Compressed:
    """An effect that saves a recording as MP3 before it is prepared."""

    kbps: int
    recurs = True  # so its features are worth caching

    @property
    def key(self) -> str:
        """The name of this effect in the cache."""
        return f"mp3_{self.kbps}"

    def __call__(self, samples: np.ndarray, digest: str) -> np.ndarray:
        return mp3_round_trip(samples, self.kbps)


@dataclass(frozen=True)
class Augmented:
    """An effect that makes one augmented copy, which is the same each time it is drawn."""

    augmentation: Augmentation
    seed: int
    copy: int

    @cached_property
    def key(self) -> str:
        """The name of this effect in the cache."""
        return digest_of(asdict(self))

    @property
    def recurs(self) -> bool:
        """Whether it is worth caching. Every fit uses the first epoch's copies, but no others."""
        return self.copy < self.augmentation.copies

    def __call__(self, samples: np.ndarray, digest: str) -> np.ndarray:
        random = np.random.default_rng([self.seed, self.copy, int(digest, 16)])
        return self.augmentation(samples, random)


Effect = Compressed | Augmented


# Lossy codecs.
_ENCODERS = {"aac": ("aac", "ipod"), "opus": ("libopus", "ogg")}  # with their containers
BIT_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)  # MPEG-2 layer III
_MP3_DELAY = 1105  # samples: LAME's 576 and the decoder's 529


def encode(
    samples: np.ndarray,
    encoder: str,
    container: str,
    kbps: int,
    rate: int = RATE,
    **container_options: str,
) -> bytes:
    """Returns the bytes of a file, given FFmpeg's names for the encoder and the container."""
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=container_options) as output:
        track = output.add_stream(encoder, rate=rate, layout="mono")
        assert isinstance(track, av.AudioStream)
        track.codec_context.bit_rate = kbps * 1000
        planar = np.ascontiguousarray(samples[None], dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(planar, format="fltp", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def round_trip(samples: np.ndarray, codec: str, kbps: int) -> np.ndarray:
    """Returns the samples after encoding and decoding with "aac" or "opus"."""
    coded = encode(samples, *_ENCODERS[codec], kbps)
    return decode(io.BytesIO(coded)).samples[: len(samples)]


def bit_rates(setting: Any) -> list[int]:
    """Checks an `mp3_kbps` setting, which is null, one rate or a list, and returns a list."""
    rates = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    for kbps in rates:
        require(kbps in BIT_RATES, f"mp3_kbps must be among {BIT_RATES} at 16 kHz, not {kbps}.")
    return list(dict.fromkeys(map(int, rates)))


def encode_mp3(samples: np.ndarray, kbps: int) -> bytes:
    """Returns an MP3 file without the Xing header, which differs between FFmpeg's versions."""
    return encode(samples, "libmp3lame", "mp3", kbps, write_xing="0")


def mp3_round_trip(samples: np.ndarray, kbps: int) -> np.ndarray:
    """Returns the samples after MP3 coding and 16-bit decoding, with the same length and timing."""
    decoded = decode(io.BytesIO(encode_mp3(samples, kbps))).samples
    return np.round(decoded[_MP3_DELAY : _MP3_DELAY + len(samples)] * 32768) / 32768
