"""The recordings of a study, with the account of where they came from."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voicedetect.corpora.base import Corpus
from voicedetect.labels import LABELS
from voicedetect.protocol.study import Study


@dataclass(frozen=True)
class Sample:
    corpus: Corpus
    study: Study

    def account(self) -> dict[str, Any]:
        """What results and model cards say about the data: counts, and no names."""
        left_out: Counter[str] = self.corpus.left_out + self.study.left_out
        return {
            "id": self.study.id,
            "corpus": self.corpus.name,
            "task": self.corpus.task,
            "synthetic": self.corpus.synthetic,
            "cohort": self.study.cohort,
            "scheme": self.study.scheme,
            "folds": self.study.folds,
            **counts(self.study.table),
            "left_out": dict(left_out),
        }


def counts(table: pd.DataFrame) -> dict[str, dict[str, int]]:
    by_class = {label: table[table["label"] == label] for label in LABELS}
    return {
        "speakers": {label: int(rows["speaker"].nunique()) for label, rows in by_class.items()},
        "recordings": {label: len(rows) for label, rows in by_class.items()},
    }
