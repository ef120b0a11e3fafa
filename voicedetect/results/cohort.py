"""Who is in a table of recordings, class by class."""

import pandas as pd

from voicedetect.protocol.targets.base import Target


def cohort_table(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    rows = []
    for label in target.classes or sorted(set(table["label"])):
        members = table[target.groups(table["label"]) == label]
        speakers = members.groupby("speaker").agg({"sex": "max", "age": "min"})
        sexes = speakers["sex"].value_counts()
        rows.append(
            {
                "Class": label,
                "Recordings": len(members),
                "Speakers": len(speakers),
                "Female": sexes.get("female", 0),
                "Male": sexes.get("male", 0),
                "Other or unknown": sexes.get("other", 0) + sexes.get("", 0),
                "Age, median (range)": _spread(speakers["age"], ".0f"),
                "Seconds, median (range)": _spread(members["duration"], ".1f"),
                **(
                    {"Rating, median (range)": _spread(members["label"], ".3g")}
                    if target.numeric
                    else {}
                ),
            }
        )
    return pd.DataFrame(rows)


def _spread(values: pd.Series, style: str) -> str:
    if values.isna().all():
        return "unknown"
    return f"{values.median():{style}} ({values.min():{style}} to {values.max():{style}})"
