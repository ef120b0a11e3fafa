"""When two spellings are one speaker."""

import re
import unicodedata


def canonical_id(speaker: str) -> str:
    """An ID without what spreadsheets and typists change: case, separators, leading zeros."""
    text = unicodedata.normalize("NFKC", speaker).casefold()
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", text))
    return " ".join(word.lstrip("0") or "0" for word in words) or text
