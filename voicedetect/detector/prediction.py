"""What a detector says of a recording."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Prediction:
    """`status` is "ok", "unchecked", or the reason that `score` and `prediction` are None."""

    path: str
    score: float | None
    prediction: Any  # a class's name, or a rating
    status: str
    details: Mapping[str, float] = field(default_factory=dict)  # `low` and `high`, or `p_<class>`
    about: Mapping[str, str] = field(default_factory=dict)  # a manifest's speaker, date and so on
    model: str = ""  # the task whose model has scored it

    def row(self) -> dict[str, Any]:
        answer = {"score": self.score, "prediction": self.prediction, "status": self.status}
        return {"path": self.path, **answer, **self.details, **self.about}
