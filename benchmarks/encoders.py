"""The features of `experiment=best` against a plain transformers loop over the same layers."""

from functools import partial
from typing import Any

import torch

from benchmarks.frontends import decoded
from benchmarks.timing import Bench, job_of
from voicedetect.audio import RATE
from voicedetect.frontends.batching import covering_windows, padded
from voicedetect.frontends.encoder import Encoder

_RECORDINGS = 24


class PlainLoop:
    """Each recording through the stock model, cut off after the last layer that is kept."""

    def __init__(self, ours: Encoder, device: str) -> None:
        from transformers import AutoFeatureExtractor, AutoModel

        depth = {"encoder_layers" if ours.is_whisper else "num_hidden_layers": max(ours.layers)}
        model = AutoModel.from_pretrained(ours.folder, **depth).eval().to(device)
        self.model: Any = model.encoder if ours.is_whisper else model
        self.extractor, self.ours = AutoFeatureExtractor.from_pretrained(ours.folder), ours

    def as_documented(self, waveform: torch.Tensor) -> torch.Tensor:
        """Whisper pads each recording to 30 s."""
        return self._means([waveform])

    def in_our_windows(self, waveform: torch.Tensor) -> torch.Tensor:
        """The same features as ours, with Whisper's padding turned off."""
        if not self.ours.window_s:
            return self._means([waveform])
        windows, _ = covering_windows(*padded([waveform]), round(self.ours.window_s * RATE))
        positions, frames = self.model.embed_positions, windows.shape[1] // 320
        self.model.embed_positions = torch.nn.Embedding.from_pretrained(positions.weight[:frames])
        self.model.config.max_source_positions = frames
        means = self._means(list(windows), padding="longest")
        self.model.embed_positions = positions
        self.model.config.max_source_positions = len(positions.weight)
        return means

    def _means(self, waveforms: list[torch.Tensor], **padding: str) -> torch.Tensor:
        arrays = [waveform.numpy(force=True) for waveform in waveforms]
        inputs = self.extractor(arrays, sampling_rate=RATE, return_tensors="pt", **padding)
        first = inputs[self.extractor.model_input_names[0]].to(waveforms[0].device)
        states = self.model(first, output_hidden_states=True).hidden_states
        return torch.cat([states[layer].mean((0, 1)) for layer in self.ours.layers])


@torch.no_grad()
def best_features(bench: Bench) -> None:
    waveforms = [torch.from_numpy(row).to(bench.device) for row in decoded(bench)[:_RECORDINGS]]
    fusion = job_of("experiment=best").system.new_model().network.frontend.to(bench.device)
    encoders = [module for module in fusion.modules() if isinstance(module, Encoder)]
    summaries = [piece for piece in fusion.pieces() if piece.inner in encoders]
    loops = [PlainLoop(encoder, bench.device) for encoder in encoders]
    for encoder, loop in zip(encoders, loops, strict=True):
        means = encoder.moments(*padded(waveforms[:1]))[0, 0]
        plain = loop.in_our_windows(waveforms[0])
        # The stock Whisper normalises its last layer, which here is not the model's last.
        gap = (means - plain)[: -encoder.width].abs().max() / plain.std()
        print(f"  {encoder.encoder}: features differ by up to {gap:.0e} of their SD")

    def plainly(way: str) -> None:
        for loop in loops:
            list(map(getattr(loop, way), waveforms))

    ours, whole, documented, windowed = bench.alternate(
        lambda: [summary.each(waveforms) for summary in summaries],
        partial(fusion.each, waveforms),
        partial(plainly, "as_documented"),
        partial(plainly, "in_our_windows"),
    )
    each = 1000 / len(waveforms)
    print(f"  the encoders take {ours * each:.0f} ms a recording, of {whole * each:.0f} in all")
    for name, theirs in {"as documented": documented, "in our windows": windowed}.items():
        print(f"  against transformers {name}: {theirs / ours:.2f}x ({theirs * each:.0f} ms)")
