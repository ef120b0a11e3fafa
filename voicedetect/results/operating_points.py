"""What other thresholds would have given, read off the test speakers' ROC curve."""

import numpy as np
import pandas as pd

from voicedetect.protocol.targets.base import Target
from voicedetect.protocol.targets.rates import ratio, weighted_roc

_AIMS = (0.8, 0.9, 0.95)


def operating_points(predictions: pd.DataFrame, target: Target, prevalence: float) -> pd.DataFrame:
    """The detector's own point first. Predictive values are at the `prevalence`."""
    ill, flagged = (predictions[c].to_numpy() == target.positive for c in ("label", "prediction"))
    scores = predictions["score"].to_numpy()
    (false_alarms,), (found,) = weighted_roc(ill, scores, np.ones((1, len(ill))))
    lowest_flagged = np.append(np.inf, np.unique(scores)[::-1])
    places = {f"Sensitivity of {aim:.0%}": np.argmax(found >= aim - 1e-9) for aim in _AIMS}
    for aim in _AIMS:
        places[f"Specificity of {aim:.0%}"] = np.sum(false_alarms <= 1 - aim + 1e-9) - 1
    rows = [("As decided", np.nan, flagged[ill].mean(), 1 - flagged[~ill].mean())]
    rows += [
        (name, lowest_flagged[at], found[at], 1 - false_alarms[at]) for name, at in places.items()
    ]
    table = pd.DataFrame(rows, columns=["point", "threshold", "sensitivity", "specificity"])
    true_positive, true_negative = (
        prevalence * table["sensitivity"],
        (1 - prevalence) * table["specificity"],
    )
    return table.assign(
        ppv=ratio(true_positive, true_positive + 1 - prevalence - true_negative),
        npv=ratio(true_negative, true_negative + prevalence - true_positive),
    )
