"""When two spellings are one speech task."""

import re
import unicodedata
from collections.abc import Iterable

from voicedetect.corpora.sheets import plain

_LONGEST_SOUND = 2  # letters


def task_key(name: str) -> str:
    """Returns the name without case, spaces and punctuation. Accents stay: /o/ is not /ö/."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return "".join(sign for sign in text if unicodedata.category(sign)[0] in "LMNS")


def find_task(name: str, tasks: Iterable[str]) -> str | None:
    """Returns the one of `tasks` that `name` means. A word may lack its accents, but no sound."""
    tasks = [task for task in tasks if task]
    for key in (task_key, _without_accents_in_words):
        if len(found := [task for task in tasks if key(task) == key(name)]) == 1:
            return found[0]
    return None


def _without_accents_in_words(name: str) -> str:
    word = rf"[^\W\d_]{{{_LONGEST_SOUND + 1},}}"
    return task_key(re.sub(word, lambda found: plain(found[0]), unicodedata.normalize("NFC", name)))
