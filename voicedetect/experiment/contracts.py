"""The checks that our own components pass, for users' classes too."""

import copy
import inspect
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from voicedetect.components import Component, describe
from voicedetect.corpora.base import OPTIONAL, Corpus, Reader
from voicedetect.corpora.demo import Voice, speak
from voicedetect.corpora.names import LABELS
from voicedetect.errors import UserError, require
from voicedetect.frontends.base import FrontEnd, Output
from voicedetect.models.base import Classifier, Estimator, TrainingSet
from voicedetect.protocol.targets.pathology import Pathology
from voicedetect.storage.cache import Cache

_EXAMPLES, _STEPS, _LEARNT = 64, 60, 0.8


def check(part: Any, shape: Sequence[int] = (4, 8)) -> None:
    """Raises a `UserError` that lists how a front end, classifier or reader breaks its contract.

    Args:
        part: An object, or a class whose defaults make one.
        shape: Of one example, for which a classifier's class is made.

    Example:
        >>> check(MyFrontEnd)
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if isinstance(part, type) and issubclass(part, Component):
            needed = list(inspect.signature(part.__init__).parameters.values())[1:]
            absent = [
                p.name
                for p in needed
                if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "shape"
            ]
            require(
                not absent, f"{part.__name__} needs {', '.join(absent)}. Check an object of it."
            )
            part = part(shape) if issubclass(part, Classifier) else part()
        checks: dict[type, Any] = {FrontEnd: _front_end, Classifier: _classifier, Reader: _reader}
        kind = next((kind for kind in checks if isinstance(part, kind)), None)
        if kind is None:
            raise UserError(f"{part!r} is no FrontEnd, Classifier or Reader.")
        faults = list(checks[kind](copy.deepcopy(part)))
    require(not faults, "\n- ".join([f"{type(part).__name__} breaks its contract:", *faults]))


def _front_end(frontend: FrontEnd) -> Iterator[str]:
    frontend.eval()
    if not isinstance(getattr(frontend, "channels", None), int):
        yield "It must set `channels`, the number of rows that it gives."
        return
    names = frontend.channel_names()
    if not len(names) == len(set(names)) == frontend.channels == sum(frontend.blocks()):
        yield "`channel_names()` must give each channel its own name, and `blocks()` cover them."
    if frontend.output is not Output.VECTOR and not frontend.frame_rate > 0:
        yield "It must set `frame_rate`, in frames per second."
    waveforms = _voices()
    alone = [frontend.each([waveform.clone()])[0] for waveform in waveforms]
    wanted = 1 if frontend.output is Output.VECTOR else None
    if any(
        f.ndim != 2 or len(f) != frontend.channels or f.shape[1] != (wanted or f.shape[1])
        for f in alone
    ):
        given = tuple(alone[0].shape)
        yield f"It must give ({frontend.channels}, {wanted or 'frames'}), not {given}."
        return
    if not all(f.isfinite().all() and f.dtype == torch.float32 and f.numel() for f in alone):
        yield "Its features must be finite float32, also for 0.25 s and around digital silence."
        return
    padded = pad_sequence(waveforms, batch_first=True, padding_value=0.7)
    features, frames = frontend(padded, torch.tensor([len(waveform) for waveform in waveforms]))
    if not _alike(alone, [item[:, :count] for item, count in zip(features, frames, strict=True)]):
        yield "A recording's features must not depend on its batch, its padding or chance."
    elif not _alike(alone, _reloaded(frontend, FrontEnd).each(waveforms)):
        yield "Made again from its arguments and its state_dict, it must give the same features."
    if frontend.learns and not alone[0].requires_grad:
        yield "It has parameters, but no gradient reaches them. Freeze them, or keep the graph."


def _classifier(classifier: Classifier) -> Iterator[str]:
    target, truth = Pathology(), torch.arange(_EXAMPLES) % 2
    # The classes differ along one direction, by far more than the noise.
    direction = torch.randn(classifier.shape[0], *[1] * (len(classifier.shape) - 1)).sign()
    signs = (2 * truth - 1).view(-1, *[1] * len(classifier.shape))
    seen, unseen = (signs * direction + torch.randn(_EXAMPLES, *classifier.shape) / 2 for _ in "12")
    if isinstance(classifier, Estimator):
        inputs, speakers = seen.flatten(1).numpy(), np.arange(_EXAMPLES)
        classifier.fit(TrainingSet(inputs, truth.numpy(), speakers, [inputs.shape[1]], seed=0))
    outputs = classifier.eval()(seen.requires_grad_())
    if outputs.shape != (_EXAMPLES,):
        yield f"It must give one log-odds per example, as (B,), not {tuple(outputs.shape)}."
        return
    if not isinstance(classifier, Estimator):
        if (
            not outputs.requires_grad
            or torch.autograd.grad(outputs.sum(), seen, allow_unused=True)[0] is None
        ):
            yield "Gradients must reach its input, or no front end can be trained with it."
            return
        optimizer = torch.optim.Adam(
            classifier.train().parameters(), 1 / math.sqrt(100 * seen[0].numel())
        )
        for _ in range(_STEPS):
            optimizer.zero_grad()
            target.loss(classifier(seen.detach()), truth).mean().backward()
            optimizer.step()
    with torch.no_grad():
        outputs = classifier.eval()(unseen)
        if ((outputs > 0) == truth).float().mean() < _LEARNT:
            yield "It must learn two well separated classes, with positive outputs for class 1."
        probabilities = [outputs.sigmoid()]
        singly = torch.cat([classifier(example[None]) for example in unseen])
        if not _alike(probabilities, [singly.sigmoid()]):
            yield "An example's output must not depend on its batch, or on chance."
        elif not _alike(probabilities, [_reloaded(classifier, Classifier)(unseen).sigmoid()]):
            yield "Made again from its arguments and its state_dict, it must give the same outputs."


def _reader(reader: Reader) -> Iterator[str]:
    corpus = reader.read(Cache())
    if not isinstance(corpus, Corpus):
        yield "`read` must return a Corpus."
        return
    table = corpus.table
    if absent := [name for name in ("path", "speaker", *OPTIONAL) if name not in table]:
        yield f"Its table lacks {', '.join(absent)}. Make it with `recordings(rows)`."
        return
    if not all(isinstance(speaker, str) and speaker for speaker in table["speaker"]):
        yield "Each row's speaker must be text."
    if not set(table["label"]) <= {*LABELS, ""}:
        yield f"Each row's label must be {', '.join(LABELS)} or empty."
    if not set(table["sex"]) <= {"female", "male", "other", ""}:
        yield "Each row's sex must be female, male, other or empty."
    if not table["date"].astype(str).str.fullmatch(r"(\d{4}-\d\d-\d\d)?").all():
        yield "Each row's date must be like 2024-12-31, or empty."
    if table["path"].duplicated().any():
        yield "No path may be in it twice."
    if not table.equals(reader.read(Cache()).table):
        yield "It must give the same table each time."


def _voices() -> list[Tensor]:
    """Of several lengths and levels, the shortest that is allowed and one with a gap among them."""
    random = np.random.default_rng(0)
    voices = [Voice.draw(random, female, severity=female) for female in (False, True)]
    low, high = (torch.tensor(speak(v, "aiu", 1.3, random), dtype=torch.float32) for v in voices)
    return [low, high / 30, high[3000:7000], torch.cat([low, torch.zeros(2000), high])]


def _reloaded(part: Any, base: type) -> Any:
    """As a checkpoint would bring it back."""
    file = io.BytesIO()
    torch.save(part.state_dict(), file)
    file.seek(0)
    rebuilt = describe(part).build(base)
    rebuilt.load_state_dict(torch.load(file, weights_only=True))
    return rebuilt.eval()


def _alike(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-3) for a, b in pairs)
