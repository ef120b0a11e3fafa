"""The definition of each metric, on arrays, so that it serves resamples too. NaN is undefined."""

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def from_counts(
    tp: np.ndarray, fp: np.ndarray, tn: np.ndarray, fn: np.ndarray
) -> dict[str, np.ndarray]:
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return {
        "accuracy": ratio(tp + tn, tp + fp + tn + fn),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "mcc": ratio(tp * tn - fp * fn, np.sqrt(margins)),
    }


def from_roc(fpr: np.ndarray, tpr: np.ndarray) -> dict[str, np.ndarray]:
    """Curves run from (0, 0) to (1, 1) along the last axis, with straight lines between points."""
    gap = fpr + tpr - 1  # rises through zero where the two error rates are equal
    after = np.argmax(gap >= 0, axis=-1)[..., None]

    def around(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(np.take_along_axis(values, at, -1)[..., 0] for at in (after - 1, after))  # type: ignore[return-value]

    (gap_before, gap_after), (fpr_before, fpr_after) = around(gap), around(fpr)
    eer = fpr_before + (fpr_after - fpr_before) * ratio(-gap_before, gap_after - gap_before)
    return {"eer": eer, "auc": np.asarray(np.trapezoid(tpr, fpr, axis=-1))}


def weighted_roc(
    ill: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates for each row of (resamples, recordings) weights."""
    order = np.argsort(-scores)
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    curves = []
    for members in (~ill[order], ill[order]):
        reached = np.cumsum(weights[:, order] * members, axis=1)[:, last_of_tie]
        curves.append(ratio(np.pad(reached, ((0, 0), (1, 0))), reached[:, -1:]))
    return curves[0], curves[1]


def from_ranking(ill: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """`from_roc` of `weighted_roc`, without building each resample's whole curve."""
    levels = np.unique(-scores)
    sides = []
    for members in map(np.flatnonzero, (~ill, ill)):
        members = members[np.argsort(-scores[members])]
        own, reached = weights.take(members, axis=1), np.zeros((len(weights), len(members) + 1))
        np.cumsum(own, axis=1, out=reached[:, 1:])
        flagged = np.append(0, np.searchsorted(-scores[members], levels, "right"))
        sides.append((members, own, reached, flagged))
    (healthy, healthy_weights, alarms, _), (_, _, found, found_by_level) = sides

    level = np.searchsorted(levels, -scores[healthy])
    outranked = found.take(found_by_level[level], 1) + found.take(found_by_level[level + 1], 1)
    auc = ratio(np.vecdot(healthy_weights, outranked) / 2, alarms[:, -1] * found[:, -1])

    def rates(points: np.ndarray) -> list[np.ndarray]:
        rows = np.arange(len(weights))
        return [ratio(sums[rows, flagged[points]], sums[:, -1]) for *_, sums, flagged in sides]

    # A bisection, for the two points of each curve between which the error rates cross.
    before, after = np.zeros(len(weights), int), np.full(len(weights), len(levels))
    for _ in range(len(levels).bit_length()):
        crossed = np.add(*rates(middle := (before + after) // 2)) >= 1
        before, after = np.where(crossed, before, middle), np.where(crossed, middle, after)
    segment = (np.stack(ends, -1) for ends in zip(rates(before), rates(after), strict=True))
    return {"eer": from_roc(*segment)["eer"], "auc": auc}
