"""From the predictions for recordings to one for each visit."""

from collections.abc import Sequence

import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.visits import TaskFusion, decide_visits, visit_numbers
from voicedetect.runtime.detector import Prediction

OCCASION = ["speaker", "date", "visit"]


def predictions_table(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """With each one's `number` of visit. Without a speaker, a recording is a visit of its own."""
    table = pd.DataFrame(
        [{"speaker": p.path, "date": "", "visit": "", **p.row()} for p in predictions]
    )
    return table.assign(number=visit_numbers(table))


def visits_table(
    predictions: Sequence[Prediction], target: Target, task_fusion: TaskFusion
) -> pd.DataFrame:
    """Indexed by `number`. Recordings without a score have no say."""
    table = predictions_table(predictions).assign(task=[p.model for p in predictions])
    answers = ["score", "prediction", *target.detail_columns]
    visits = table.groupby("number")[[*OCCASION, "status", "code"]].first()
    scored = table[table["score"].notna()].reindex(
        columns=["path", "number", "task", "status", "code", *OCCASION, *answers]
    )
    joined = [*answers, "task", "recordings"]
    if scored.empty:
        return visits.reindex(columns=[*OCCASION, *joined, "status", "code"]).assign(recordings=0)
    decided = decide_visits(scored.infer_objects(), target, task_fusion).set_index("number")
    visits.update(decided[["status", "code"]])
    visits = visits.join(decided[joined]).fillna({"recordings": 0}).astype({"recordings": int})
    return visits[[*OCCASION, *joined, "status", "code"]]
