"""Random forests and AdaBoost, kept as arrays of nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voicedetect.errors import require_count
from voicedetect.models.base import Estimator, TrainingSet


class _Trees(Estimator):
    """All trees' nodes end to end. A leaf is its own child, so every walk takes `depth` steps."""

    fitted = ("roots", "depth", "feature", "threshold", "left", "right", "value")
    roots: Tensor
    depth: Tensor
    feature: Tensor
    threshold: Tensor
    left: Tensor
    right: Tensor
    value: Tensor

    def __init__(self, shape: Sequence[int], trees: int, numeric: bool) -> None:
        super().__init__(shape)
        require_count("model.classifier.trees", trees)
        self.trees, self.numeric = trees, numeric

    def keep_trees(self, estimators: Sequence[Any], values: Sequence[np.ndarray]) -> None:
        trees = [estimator.tree_ for estimator in estimators]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

        def children(side: str) -> np.ndarray:
            local = [getattr(tree, f"children_{side}") for tree in trees]
            linked = [np.where(nodes < 0, np.arange(len(nodes)), nodes) for nodes in local]
            return np.concatenate([nodes + root for nodes, root in zip(linked, roots, strict=True)])

        self.keep(
            roots=roots,
            depth=max(tree.max_depth for tree in trees),
            feature=np.concatenate([tree.feature.clip(min=0) for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            left=children("left"),
            right=children("right"),
            value=np.concatenate(values),
        )

    def leaf_values(self, examples: Tensor) -> Tensor:
        inputs, nodes = examples.flatten(1), self.roots.expand(len(examples), -1)
        for _ in range(min(int(self.depth), len(self.value))):
            goes_left = inputs.gather(1, self.feature[nodes]) <= self.threshold[nodes]
            nodes = torch.where(goes_left, self.left[nodes], self.right[nodes])
        return self.value[nodes]


class RandomForest(_Trees):
    """scikit-learn's random forest of that many `trees`, stored as tensors."""

    def __init__(self, shape: Sequence[int], trees: int = 100, numeric: bool = False) -> None:
        super().__init__(shape, trees, numeric)

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        kind = RandomForestRegressor if self.numeric else RandomForestClassifier
        jobs = torch.get_num_threads()
        forest = kind(self.trees, max_features="sqrt", random_state=data.seed, n_jobs=jobs)
        trees = forest.fit(data.inputs, data.labels, data.weights).estimators_
        self.keep_trees(trees, [tree.tree_.value[:, 0, -1] for tree in trees])
        return {}

    def forward(self, examples: Tensor) -> Tensor:
        mean = self.leaf_values(examples).mean(1)
        return mean if self.numeric else mean.logit()


class AdaBoost(_Trees):
    """scikit-learn's AdaBoost with that many `trees`, stored as tensors."""

    def __init__(self, shape: Sequence[int], trees: int = 50, numeric: bool = False) -> None:
        super().__init__(shape, trees, numeric)

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor

        kind = AdaBoostRegressor if self.numeric else AdaBoostClassifier
        boost = kind(n_estimators=self.trees, random_state=data.seed)
        stumps = boost.fit(data.inputs, data.labels, data.weights).estimators_
        weights = boost.estimator_weights_ / boost.estimator_weights_.sum()
        if self.numeric:  # each leaf holds its value and its tree's weight
            leaves = [stump.tree_.value[:, 0, 0] for stump in stumps]
            pairs = zip(leaves, weights, strict=False)
            self.keep_trees(stumps, [np.stack([v, np.full_like(v, w)], 1) for v, w in pairs])
            return {}
        # In scikit-learn's SAMME, each stump moves the log-odds by twice its share of the weight.
        signs = [2 * stump.tree_.value[:, 0].argmax(1) - 1 for stump in stumps]
        self.keep_trees(stumps, [2 * w * sign for w, sign in zip(weights, signs, strict=False)])
        return {}

    def forward(self, examples: Tensor) -> Tensor:
        if not self.numeric:
            return self.leaf_values(examples).sum(1)
        values, weights = self.leaf_values(examples).unbind(2)
        values, order = values.sort(1)
        below_median = weights.gather(1, order).cumsum(1) < weights.sum(1, keepdim=True) / 2
        return values.gather(1, below_median.sum(1, keepdim=True))[:, 0]
