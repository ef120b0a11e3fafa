"""Which of a file's audio tracks holds the voice."""

from collections.abc import Sequence

import numpy as np

from voicedetect.audio import RATE
from voicedetect.audio.channels import Excerpt, choose_channels
from voicedetect.errors import UnusableAudio

CHOOSE = "add #track=1 to its path"


def choose_track(tracks: Sequence[np.ndarray]) -> int:
    """The index of the track to use, given each one's mono samples at the working rate.

    Tracks are judged as channels are: silence and noise are passed over, the first of several
    with the same voice is used, and different voices raise `UnusableAudio`.
    """
    excerpt, longest = Excerpt(RATE), max(map(len, tracks))
    for at in range(0, longest, RATE):
        # A shorter track is repeated, since added silence would make steady noise seem to vary.
        second = np.arange(at, min(at + RATE, longest))
        excerpt.add(np.stack([track[second % len(track)] for track in tracks]))
    try:
        return choose_channels(excerpt.samples(), RATE)[0][0]
    except UnusableAudio as problem:
        raise UnusableAudio(
            "several_channels",
            f"different voices or sounds in its {len(tracks)} audio tracks (choose one: {CHOOSE})",
        ) from problem
