"""What makes a detector, apart from its data."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from voicedetect.audio.augment import Augmentation
from voicedetect.audio.prepare import Preparation
from voicedetect.parts import Spec
from voicedetect.parts.stored import with_values
from voicedetect.storage.digests import fingerprint


@dataclass(frozen=True)
class Recipe:
    """Once `System` has settled it, it holds just what changes a result."""

    feature: str  # the names of the two YAML files
    model: str
    target: Spec
    preparation: Preparation
    augmentation: Augmentation | None
    frontend: Spec
    view: Spec
    classifier: Spec
    fit: Spec
    finetune: Spec | None  # how a front end learns, where `fit` cannot teach it
    trainer: Spec
    callbacks: Spec
    try_degradations: bool
    weighting: str
    aim: Spec  # of the threshold
    tune: Spec  # by key, the values among which each fold chooses
    seed: int | None
    split_seed: int | None  # for drawing validation speakers

    def settings(self) -> dict[str, Any]:
        """Under the keys that set them."""
        parts = {key: getattr(self, key).plain() for key in ("view", "classifier", "fit")}
        settings = {
            "feature": {"name": self.feature, **self.frontend.plain()},
            "model": {"name": self.model, **parts},
            "target": self.target.plain(),
            "audio": asdict(self.preparation),
            "augment": self.augmentation and asdict(self.augmentation),
            "finetune": self.finetune and self.finetune.plain(),
            "trainer": self.trainer.settings,
            "callbacks": self.callbacks.settings,
            "try_degradations": self.try_degradations,
            "seed": self.seed,
            "split_seed": self.split_seed,
        }
        asked: dict[str, Any] = {"threshold": self.aim.settings, "tune": self.tune.settings}
        asked["weighting"] = self.weighting != "none" and self.weighting
        plain = json.loads(json.dumps(settings | {k: v for k, v in asked.items() if v}))
        return with_values(plain, dict.fromkeys(self.tune.settings, "tuned"))

    def digest(self, *context: object) -> str:
        """The same for 250 and 250.0."""
        text = json.dumps(self.settings())
        return fingerprint(json.loads(text, parse_int=float), context)
