"""Which of a detector's models a recording is for."""

from collections.abc import Iterable, Mapping

from voicedetect.audio.facts import Facts
from voicedetect.corpora.task_names import find_task
from voicedetect.errors import UnusableAudio, some_of


def choose_task(
    kinds: Mapping[str, str | None], named: str, beside: Iterable[str], facts: Facts | None
) -> str:
    """`kinds` says whether each trained task is a "vowel" or "speech".

    The recording's own task is `named`, among those `beside` it in its table. A table that uses
    none of the detector's names has names of its own, and then the sound decides. Only a
    detector of several tasks needs the `facts`.
    """
    if known := find_task(named, kinds):
        return known
    if named and any(find_task(other, kinds) for other in beside):
        raise UnusableAudio(f"wrong task (this detector knows {some_of(list(kinds))})")
    if len(kinds) == 1:
        return next(iter(kinds))
    assert facts is not None
    heard = "speech" if facts.speech > 0.5 else "vowel"
    fitting = [task for task, kind in kinds.items() if kind in (None, heard)]
    if len(fitting) != 1:
        raise UnusableAudio(
            f"unknown task (name it as one of {some_of(list(kinds))}, in a manifest's task column)"
        )
    return fitting[0]
