"""From a part's name to its class, without importing anything that only a file asks for."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from voicedetect.components.code import code_digest
from voicedetect.errors import UserError

ENTRY_POINTS = "voicedetect.parts"

# Stored files hold these names, so a class may move but its name must stay.
# Any other part is named by its module and class.
BUILT_IN = {
    "pathology": "voicedetect.protocol.targets.pathology.Pathology",
    "classes": "voicedetect.protocol.targets.classes.Classes",
    "rating": "voicedetect.protocol.targets.rating.Rating",
    "ratings": "voicedetect.protocol.targets.rating.Ratings",
    "scattering": "voicedetect.frontends.scattering.Scattering",
    "spectrogram": "voicedetect.frontends.spectral.Spectrogram",
    "mel": "voicedetect.frontends.spectral.Mel",
    "mfcc": "voicedetect.frontends.spectral.MFCC",
    "encoder": "voicedetect.frontends.encoder.Encoder",
    "opensmile": "voicedetect.frontends.smile.OpenSmile",
    "voice_quality": "voicedetect.frontends.quality.VoiceQuality",
    "clinical": "voicedetect.frontends.clinical.Clinical",
    "waveform": "voicedetect.frontends.waveform.Waveform",
    "fusion": "voicedetect.frontends.fusion.Fusion",
    "frames": "voicedetect.models.views.Frames",
    "pooled": "voicedetect.models.views.Pooled",
    "image": "voicedetect.models.views.Image",
    "segments": "voicedetect.models.views.Segments",
    "mlp": "voicedetect.models.mlp.MLP",
    "dnn": "voicedetect.models.networks.DNN",
    "lstm": "voicedetect.models.networks.LSTM",
    "cnn1d": "voicedetect.models.networks.CNN1D",
    "cnn2d": "voicedetect.models.networks.CNN2D",
    "cnnnet": "voicedetect.models.networks.CNNnet",
    "svm": "voicedetect.models.svm.SVM",
    "random_forest": "voicedetect.models.trees.RandomForest",
    "adaboost": "voicedetect.models.trees.AdaBoost",
    "logistic_regression": "voicedetect.models.linear.LogisticRegression",
    "stack": "voicedetect.models.stack.Stack",
    "network_per_class": "voicedetect.models.outputs.NetworkPerClass",
    "estimator_per_class": "voicedetect.models.outputs.EstimatorPerClass",
    "minibatch": "voicedetect.training.minibatch.Minibatch",
    "full_batch": "voicedetect.training.lbfgs.FullBatch",
    "estimator_fit": "voicedetect.training.estimator.EstimatorFit",
}
_NAMES = {path: name for name, path in BUILT_IN.items()}
_imported: dict[str, type] = {}


class Component:
    """Importing a subclass registers it. An instance remembers the arguments that made it."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _imported[path_of(cls)] = cls
        code_digest(cls)  # now, as the file may be edited while this version of it is in use

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        part = super().__new__(cls)
        part.__dict__["_arguments"] = arguments, keywords
        return part

    def settled_arguments(self) -> dict[str, Any]:
        """Values to store in place of those given, such as the revision that `None` stood for."""
        return {}


def path_of(kind: type) -> str:
    """The dotted path by which a class is imported."""
    # A spawned process knows the main script under another name.
    return f"{kind.__module__.replace('__mp_main__', '__main__')}.{kind.__qualname__}"


def name_of(path: str) -> str:
    """The short name of a built-in class, or else its dotted path."""
    return _NAMES.get(path, path)


def is_imported(path: str) -> bool:
    """Whether `find` already knows this class, and so would import nothing."""
    return BUILT_IN.get(path, path) in _imported


def find(name: str, base: type) -> Any:
    """A class that is ours, already imported, or registered by an installed package."""
    path = BUILT_IN.get(name, name)
    module = path.rpartition(".")[0]
    if path not in _imported and (path in _NAMES or _is_installed_part(module, base)):
        import_module(module)
    if path not in _imported and module not in sys.modules and module:
        raise UserError(
            f"{name} is not a {base.__name__} that is known here. If you trust the module "
            f"{module}, add `--allow {module}`, or import it first in Python."
        )
    found = _imported.get(path) or _moved_out_of_main(path)
    if found is None or not issubclass(found, base):
        way_out = (
            "It was defined in a script or notebook. Define it again before loading, or put it in "
            "a module and name that with --allow."
            if module == "__main__" and found is None
            else f"It must be a subclass of {path_of(base)}."
        )
        raise UserError(f"{name} is not a {base.__name__} that is known here. {way_out}")
    return found


def trust(module: str) -> None:
    """Imports a module that the user has named, also from the working directory."""
    if not module.startswith("voicedetect.") and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if not all(word.isidentifier() for word in module.split(".")):
        raise UserError(f"{module!r} is not a module's name. Write it as in `import my_parts`.")
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Cannot import {module} ({error}). Install it, put it in the working directory, or "
            "add its folder to PYTHONPATH."
        ) from error


def _is_installed_part(module: str, base: type) -> bool:
    """Whether the module lies beside `base` in this package, or an entry point names it."""
    from importlib.metadata import entry_points

    room = base.__module__.rpartition(".")[0]
    folder = Path(str(sys.modules[base.__module__].__file__)).parent
    beside = {found.name for found in pkgutil.iter_modules([str(folder)], f"{room}.")}
    return module in beside or module in {
        point.module for point in entry_points(group=ENTRY_POINTS)
    }


def _moved_out_of_main(path: str) -> type | None:
    """The one imported class with the name of a class that a script or notebook defined."""
    if not path.startswith("__main__."):
        return None
    twins = [
        kind
        for known, kind in _imported.items()
        if kind.__qualname__ == path.removeprefix("__main__.")
        and not known.startswith("voicedetect.")
    ]
    return twins[0] if len(twins) == 1 else None
