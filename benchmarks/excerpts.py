"""python -m benchmarks.excerpts FOLDER...

How often two excerpts of a recording that share one second are matched, by the second's format.
"""

import io
import sys
from pathlib import Path

from benchmarks.degradations import saved
from voicedetect.audio import RATE
from voicedetect.audio.decode import decode
from voicedetect.audio.duplicates import landmarks, overlapping_pairs
from voicedetect.audio.files import scan

_FORMATS = {
    "WAV": (RATE, "pcm_s16le", 0),
    "AAC at 64 kb/s": (44100, "aac", 64),
    "MP3 at 32 kb/s": (RATE, "libmp3lame", 32),
    "Opus at 16 kb/s": (48000, "libopus", 16),
    "Opus at 10 kb/s": (48000, "libopus", 10),
}


def main(folders: list[str]) -> None:
    files = [file for folder in folders for file in scan(Path(folder)).audio]
    sounds = [decode(file).samples for file in files[:: max(1, len(files) // 120)]]
    sounds = [sound for sound in sounds if len(sound) > 1.2 * RATE]
    firsts = [landmarks(sound[: (len(sound) + RATE) // 2]) for sound in sounds]
    for name, coding in _FORMATS.items():
        stored = (saved(sound[(len(sound) - RATE) // 2 :], *coding) for sound in sounds)
        seconds = [landmarks(decode(io.BytesIO(file)).samples) for file in stored]
        pairs = overlapping_pairs(firsts + seconds)
        found = sum(second - first == len(sounds) for first, second in pairs)
        print(f"{name}: {found} of {len(sounds)}, and {len(pairs) - found} false pairs")


if __name__ == "__main__":
    main(sys.argv[1:])
