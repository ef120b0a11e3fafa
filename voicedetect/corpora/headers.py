"""Which column of a manifest holds what."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from voicedetect.corpora.base import ASKED
from voicedetect.corpora.names import name_key
from voicedetect.corpora.sheets import bare
from voicedetect.errors import UserError, require, some_of

# Best first, with a comma between spellings.
_SPELLINGS = {
    "path": "path, file path, file, file name, audio path, audio file, audio, audio file name, "
    "audio file path, wav, wav path, wav file, recording path, datei, dateiname, archivo, fichier",
    "speaker": "speaker, speaker id, subject, subject id, patient id, participant id, participant, "
    "spk, spk id, sprecher, sprecher id, hablante, locuteur, patient, mrn",
    "label": "label, class",
    "sex": "sex, gender, geschlecht, sexo, sexe, sesso, género, geslacht, kön, płeć, cinsiyet",
    "age": "age, age years, age in years, age at recording, alter, edad, idade, età, leeftijd, "
    "ålder, wiek, yaş",
    "diagnosis": "diagnosis, diagnoses, diagnose, diagnóstico, diagnosi",
    "date": "date, recording date, aufnahmedatum, datum, fecha",
    "site": "site, centre, center, hospital, clinic, institution, klinik, zentrum, standort, "
    "centro",
    "task": "task, speech task, voice task, aufgabe, tarea, tâche",
    "visit": "visit, session, time point, redcap event name, event name, termin, visita, visite",
    "fold": "fold",
    "split": "split, partition, subset, set, train test, train test split, usage",
    "start": "start, begin, onset, tmin, xmin, beginn, anfang, inicio, début",
    "end": "end, stop, offset, tmax, xmax, ende, fin",
    "duration": "duration, dauer",
    "channel": "channel, kanal, canal",
    "rater": "rater, judge, listener, annotator, evaluator, assessor, reviewer, examiner, "
    "clinician, slp, bewerter, beurteiler, hörer, evaluador, juez, avaliador, évaluateur, juge, "
    "valutatore, beoordelaar",
}
COLUMNS = {role: spellings.split(", ") for role, spellings in _SPELLINGS.items()}

AGE_UNITS = {  # in years
    1: "y yr yrs yo year years jahr jahre jahren j ano anos an ans annees anni jaar",
    1 / 12: "mo mos mon mth mths mnth mnths month months monat monate monaten mes meses mois mesi "
    "maanden",
    7 / 365.25: "w wk wks week weeks woche wochen semanas semaines settimane weken",
    1 / 365.25: "d day days tag tage tagen dias jours giorni dagen",
}
TIME_UNITS = {  # in seconds
    1: "s sec secs second seconds sek sekunden seg segundos secondes",
    0.001: "ms msec msecs millis millisecond milliseconds millisekunden",
    60: "min mins minute minutes minuten minutos",
}
# Units that say too little. They are recognised, so that they can be refused.
_DOUBTFUL_UNITS = {
    "age": "m",
    "time": "sample samples smp frame frames pal ntsc ff tick ticks cs ns us μs microseconds",
}
_OF_A_PERSON = "patient participant subject speaker of the"
_TIME = " ".join(["time in segment seg", *TIME_UNITS.values(), _DOUBTFUL_UNITS["time"]])
# Words that leave a header's meaning as it is.
_FILLERS = {
    "sex": f"{_OF_A_PERSON} at birth assigned biological m f w",
    "age": " ".join(
        [_OF_A_PERSON, "in en at recording visit exam time old m", *AGE_UNITS.values()]
    ),
    "date": "of recording visit exam examination session assessment appointment test",
    "site": "recording study id name code",
    "task": "name type",
    "visit": "id name number no",
    "fold": "cv id",
    "split": "data dataset",
    "start": _TIME,
    "end": _TIME,
    "duration": _TIME,
    "channel": "audio speech number no",
    "rater": "id name number no code initials",
}
# As in ELAN's "Begin Time - ss.msec", which is in seconds.
_TIME_FORMAT = re.compile(r"\b(h+:)?(mm:)?ss[.,](msec|ms|s+|f+)\b|\b(h+:)?mm:ss\b", re.IGNORECASE)
_OF_ANOTHER_EVENT = re.compile(r"birth|born|onset|diagnosis|surgery")
_LOOKS_LIKE = {"label": "status group diagnosis", "speaker": "id patient", "split": "test train"}


class Headers:
    """Finds the column for each role, such as "speaker", in a manifest's header row.

    `chosen` maps a role to its header, or to False if it is to be ignored. `asked` is a target's
    column, by its header or its role, which is then needed instead of the label.
    """

    def __init__(self, chosen: Mapping[str, Any] | None, asked: str | None = None) -> None:
        self.asked = asked
        self.needed: tuple[str, ...] = ("path", ASKED if asked else "label")
        require(
            isinstance(chosen or {}, Mapping), "Set columns singly, as in data.columns.age=Age."
        )
        self.chosen = {role: name for role, name in (chosen or {}).items() if name is not None}
        for role, name in self.chosen.items():
            require(role in COLUMNS, f"There is no data.columns.{role}. Use {', '.join(COLUMNS)}.")
            require(name is not True, f"data.columns.{role} must be a column's header, or false.")

    def candidates(self, role: str, header: list[str]) -> list[int]:
        """Returns the positions of the columns that fit a role best, all equally well."""
        if role == ASKED:
            return self._asked(str(self.asked), header) if self.asked else []
        if (name := self.chosen.get(role)) is False:
            return []
        if name is not None:
            return _named(str(name), header)
        taken = {
            at for n in self.chosen.values() if n is not False for at in _named(str(n), header)
        }
        ranks = {at: _rank(role, cell) for at, cell in enumerate(header) if at not in taken}
        if role == "speaker" and any(name_key(cell).startswith("redcap") for cell in header):
            # Only in REDCap is a record sure to be a person.
            ranks |= {at: 999 for at in ranks if name_key(header[at]) == "recordid"}
        best = min((rank for rank in ranks.values() if rank is not None), default=-1)
        return [at for at, rank in ranks.items() if rank == best]

    def positions(self, source: str, header: list[str]) -> dict[str, int]:
        """Returns the position of each role's column, and stops if one is ambiguous."""
        found: dict[str, int] = {}
        for role in COLUMNS:
            fitting = self.candidates(role, header)
            require(
                fitting or self.chosen.get(role, False) is False,
                f"{source} has no column named {self.chosen.get(role)!r}, which "
                f"data.columns.{role} asks for. It has {quoted(header, 30)}.",
            )
            if role == "duration" and ("start" not in found or "end" in found) and len(fitting) > 1:
                continue  # it would not be used
            if role == "rater" and len(fitting) > 1:
                continue  # a column for each rater
            names = [header[at] for at in fitting]
            if len(names) > 1 and role == "label" and self.asked not in (None, role):
                continue
            if len(names) > 1 and len({name.strip().casefold() for name in names}) == 1:
                raise UserError(f"{source} has two columns named {names[0]}. Rename one.")
            if len(names) > 1:
                raise ambiguous_column(source, role, names)
            found |= {role: fitting[0]} if fitting else {}
        if len(asked := self.candidates(ASKED, header)) > 1:
            raise UserError(
                f"{source} has several columns that target.column={self.asked} may mean: "
                f"{quoted([header[at] for at in asked])}. Name one in full, or rename it."
            )
        return found | ({ASKED: asked[0]} if asked else {})

    def _asked(self, name: str, header: list[str]) -> list[int]:
        as_role = self.candidates(name, header) if name in COLUMNS else []
        without_remark = [
            at for at, cell in enumerate(header) if name_key(bare(cell)) == name_key(name)
        ]
        return as_role or _named(name, header) or without_remark


def ambiguous_column(source: str, role: str, names: list[str]) -> UserError:
    """Returns the error for several columns that fit one role."""
    return UserError(
        f"{source} has several columns that may hold the {role}: {quoted(names)}. Choose one, as "
        f"in {setting(role, names[0])}"
        + ("." if role in ("path", "speaker", "label") else f", or set data.columns.{role}=false.")
    )


def resembling(role: str, header: list[str]) -> list[str]:
    """Returns the headers that may fit a role, but are too uncertain to be used."""
    known = {*map(name_key, COLUMNS[role]), *_LOOKS_LIKE.get(role, "").split()} - {"onset", "set"}
    return [cell for cell in header if known & {name_key(cell), *words_in(cell)}]


def unit_of(header: str, units: Mapping[float, str]) -> float | None:
    """Returns the unit that a header names, 1 if it names none, or None if it is unclear."""
    words = set(words_in(header))
    named = [size for size, spellings in units.items() if words & set(spellings.split())]
    doubtful = _DOUBTFUL_UNITS["age" if units is AGE_UNITS else "time"].split()
    if len(named) > 1 and "seg" in words:  # a segment, and not segundos
        named.remove(1)
    return None if len(named) > 1 or words & set(doubtful) else (named or [1])[0]


def setting(role: str, name: str) -> str:
    """Returns the command-line setting that gives a column a role."""
    name = name.strip()
    return f"data.columns.{role}=" + (name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"')


def quoted(names: list[str], most: int = 8) -> str:
    """Lists the first few names in quotes, for a message."""
    return some_of([repr(name.strip()) for name in names if name.strip()], most)


def ignored_note(names: list[str]) -> list[str]:
    """Returns the line that lists a table's unused columns, if there are any."""
    return [f"Ignored columns: {quoted(names, 20)}."] if names else []


def _named(name: str, header: list[str]) -> list[int]:
    exact = [at for at, cell in enumerate(header) if cell.strip() == name.strip()]
    return exact or [at for at, cell in enumerate(header) if name_key(cell) == name_key(name) != ""]


def _rank(role: str, cell: str) -> int | None:
    """Ranks how well a header fits a role: the lower, the better. None if it does not fit."""
    spellings = [name_key(spelling) for spelling in COLUMNS[role]]
    if role in ("age", "date") and _OF_ANOTHER_EVENT.search(name_key(cell)):
        return None
    if (name := name_key(bare(cell))) in spellings:
        # "Label (rater 2)" is as much a label as "Label" is.
        return 2 * spellings.index(name) + (name != name_key(cell) and role != "label")
    fillers = _FILLERS.get(role, "").split()
    core = "".join(word for word in words_in(bare(cell)) if word not in fillers)
    return 100 + spellings.index(core) if core in spellings else None


def words_in(cell: str) -> list[str]:
    """Splits a header or a cell into its words and numbers, without case or accents."""
    text = _TIME_FORMAT.sub("s", unicodedata.normalize("NFC", cell))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return [name_key(word) for word in re.findall(r"[^\W\d_]+|\d+", spaced)]
