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

    def __init__(self, shape: Sequence[int], trees: int) -> None:
        super().__init__(shape)
        require_count("model.classifier.trees", trees)
        self.trees = trees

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
    def __init__(self, shape: Sequence[int], trees: int = 100) -> None:
        super().__init__(shape, trees)

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn.ensemble import RandomForestClassifier

        jobs = torch.get_num_threads()
        forest = RandomForestClassifier(self.trees, random_state=data.seed, n_jobs=jobs)
        trees = forest.fit(data.inputs, data.labels).estimators_
        self.keep_trees(trees, [tree.tree_.value[:, 0, 1] for tree in trees])
        return {}

    def forward(self, examples: Tensor) -> Tensor:
        return self.leaf_values(examples).mean(1).logit()


class AdaBoost(_Trees):
    def __init__(self, shape: Sequence[int], trees: int = 50) -> None:
        super().__init__(shape, trees)

    def fit(self, data: TrainingSet) -> dict[str, Any]:
        from sklearn.ensemble import AdaBoostClassifier

        boost = AdaBoostClassifier(n_estimators=self.trees, random_state=data.seed)
        stumps = boost.fit(data.inputs, data.labels).estimators_
        weights = boost.estimator_weights_ / boost.estimator_weights_.sum()
        # In scikit-learn's SAMME, each stump moves the log-odds by twice its share of the weight.
        signs = [2 * stump.tree_.value[:, 0].argmax(1) - 1 for stump in stumps]
        self.keep_trees(stumps, [2 * w * sign for w, sign in zip(weights, signs, strict=False)])
        return {}

    def forward(self, examples: Tensor) -> Tensor:
        return self.leaf_values(examples).sum(1)
