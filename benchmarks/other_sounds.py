"""Sounds that are no voice, and voices that are hardly one, for fitting the listener."""

import numpy as np
import soxr
from scipy import signal
from scipy.linalg import solve_toeplitz

from benchmarks.degradations import telephone, with_noise
from voicedetect.audio import RATE

Random = np.random.Generator


def varied(samples: np.ndarray, random: Random, speed: float = 1.1) -> np.ndarray:
    """At another speed, up to this factor, through another microphone and in another room."""
    samples = soxr.resample(samples, RATE * speed ** random.uniform(-1, 1), RATE)
    samples = signal.lfilter([1, -random.uniform(-0.6, 0.8)], [1, -random.uniform(0, 0.7)], samples)
    if random.random() < 0.25:
        taps = int(random.uniform(0.1, 0.5) * RATE)
        room = random.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / taps)
        room = np.r_[1, room * random.uniform(0.2, 0.7) / np.linalg.norm(room)]
        samples = signal.fftconvolve(samples, room)[: len(samples)]
    if random.random() < 0.4:
        samples = with_noise(samples, random.uniform(12, 40), random, slope=random.uniform(0, 1.5))
    if random.random() < 0.12:
        samples = telephone(samples)
    if random.random() < 0.08:
        samples = samples.clip(*np.array([-1, 1]) * abs(samples).max() * random.uniform(0.1, 0.6))
    return (0.3 * samples / (abs(samples).max() + 1e-9)).astype(np.float32)


def excerpt(samples: np.ndarray, random: Random, shortest_s: float) -> np.ndarray:
    length = min(len(samples), int(random.uniform(shortest_s, 5) * RATE))
    start = random.integers(len(samples) - length + 1)
    return samples[start : start + length]


def whispered(samples: np.ndarray, random: Random) -> np.ndarray:
    """Noise through each moment's vocal tract, as an aphonic patient would sound."""
    bright, window = signal.lfilter([1, -random.uniform(0.5, 0.97)], 1, samples), np.hanning(512)
    whisper = np.zeros(len(samples))
    for at in range(0, len(samples) - 512, 256):
        frame = bright[at : at + 512] * window
        lags = signal.correlate(frame, frame)[511:530] * np.exp(-((np.arange(19) / 80) ** 2))
        tract = solve_toeplitz(lags[:-1] + np.eye(18)[0] * (1e-4 * lags[0] + 1e-12), lags[1:])
        breath = signal.lfilter([1], np.r_[1, -tract], random.standard_normal(768))[256:]
        whisper[at : at + 512] += breath / breath.std() * frame.std() * window
    return whisper


def synthetic_sound(random: Random) -> np.ndarray:
    """A tone, chord, sweep, buzz, glottal waveform, noise or clicks; steady or in bursts."""
    time = np.arange(int(random.uniform(0.6, 4) * RATE)) / RATE
    hz = 80 * 2 ** random.uniform(0, 5)
    wobble = 1 + random.choice([0, 0.01, 0.05]) * np.sin(2 * np.pi * random.uniform(1, 7) * time)
    phase = np.cumsum(hz * wobble) / RATE
    cycle = np.cumsum(random.uniform(80, 300) * wobble) / RATE % 1
    noise = random.standard_normal(len(time))
    band = np.sort(100 * 2 ** random.uniform(0, 6.2, 2)) + [0, 100]
    sounds = [
        lambda: np.sin(2 * np.pi * phase),
        lambda: sum(np.sin(2 * np.pi * phase * random.uniform(0.5, 2.5)) for _ in range(3)),
        lambda: signal.chirp(time, hz, time[-1], 80 * 2 ** random.uniform(0, 6), "logarithmic"),
        lambda: signal.sawtooth(2 * np.pi * phase / 3),
        lambda: signal.square(2 * np.pi * phase / 3, random.uniform(0.2, 0.5)),
        lambda: np.interp(
            cycle, [0, random.uniform(0.03, 0.15), random.uniform(0.4, 0.7), 1], [0, 1, 0, 0]
        ),
        lambda: with_noise(noise, -60, random, slope=random.uniform(-0.5, 2)),
        lambda: signal.sosfilt(
            signal.butter(random.integers(1, 4), band, "band", fs=RATE, output="sos"), noise
        ),
        lambda: (
            signal.lfilter([1], [1, -0.9], noise * (random.random(len(time)) < 0.003)) + noise / 300
        ),
    ]
    sound = sounds[random.integers(len(sounds))]()
    beat = time * random.uniform(0.7, 8) % 1
    envelopes = [1, 1, beat < 0.5, np.exp(-beat * random.uniform(2, 10)), np.sin(np.pi * beat)]
    sound = sound * envelopes[random.integers(len(envelopes))]
    return (0.3 * sound / abs(sound).max()).astype(np.float32)
