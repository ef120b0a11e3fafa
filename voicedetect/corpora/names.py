"""The names of labels, and the rules for when two spellings are the same name, ID or task."""

import re
import unicodedata
from collections.abc import Iterable

HEALTHY, PATHOLOGICAL = "healthy", "pathological"
LABELS = (HEALTHY, PATHOLOGICAL)
GRBAS = ("grade", "roughness", "breathiness", "asthenia", "strain")
_LONGEST_SOUND = 2  # letters in the name of a task such as /a/


def name_key(text: str) -> str:
    """Returns text without case, accents, spaces or punctuation, for comparing spellings."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()))


def canonical_id(speaker: str) -> str:
    """Returns an ID without what spreadsheets and typists change: case, separators, zeros."""
    text = unicodedata.normalize("NFKC", speaker).casefold()
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", text))
    return " ".join(word.lstrip("0") or "0" for word in words) or text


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
    return task_key(
        re.sub(word, lambda found: name_key(found[0]), unicodedata.normalize("NFC", name))
    )
