"""The share of an epoch that the network takes: a bare loop's time over Lightning's."""

import statistics
import time
from functools import partial

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.timing import Bench, job_of
from voicedetect.experiment.fitting import Fitter
from voicedetect.experiment.job import Job
from voicedetect.training.module import Fit
from voicedetect.training.trainer import Setup

_SPEAKERS_PER_FOLD_AND_CLASS = {"mfcc_delta": 1000, "waveform": 5}


def network_share(bench: Bench) -> None:
    for feature, count in _SPEAKERS_PER_FOLD_AND_CLASS.items():
        manifest = bench.manifest(bench.table.groupby(["fold", "label"]).head(count))
        settings = [f"feature={feature}", "data=manifest", f"data.path={manifest}"]
        settings += [f"trainer.max_epochs={bench.rounds + 1}", "model.fit.patience=1000"]
        job = job_of(*settings, f"trainer.accelerator={bench.device}")
        whole, bare = _epoch_times(bench, job)
        model = job.system.recipe.model
        print(f"  {model}: {bare / whole:.0%} ({bare:.2f} of {whole:.2f} s an epoch)")


def _epoch_times(bench: Bench, job: Job) -> tuple[float, float]:
    """After each real epoch, the same steps run on one batch that is ready in memory."""
    twin, fit = job.system.new_model().network.to(bench.device), job.system.recipe.fit.build(Fit)
    batch = torch.randn(fit.batch_size, *twin.classifier.shape, device=bench.device)
    kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[fit.optimizer]
    optimizer = kind(twin.classifier.parameters(), 1e-6, fused=True)

    def steps(count: int, training: bool) -> None:
        twin.classifier.train(training)
        for done in range(0, count, len(batch)):
            with torch.set_grad_enabled(training):
                logits = twin.classifier(batch[: count - done])
            if training:
                optimizer.zero_grad()
                binary_cross_entropy_with_logits(logits, torch.ones_like(logits)).backward()
                optimizer.step()

    whole, bare, started = [], [], [time.perf_counter()]

    def after_epoch(trainer: Trainer, module: Fit) -> None:
        whole.append(time.perf_counter() - started[-1])
        data = trainer.datamodule
        train = sum(data.example_counts)
        validate = sum(len(own) for part in data.val_dataloader() for own in module.extractor(part))
        bare.append(
            sum(bench.seconds(partial(steps, *side)) for side in ((train, True), (validate, False)))
        )
        started.append(time.perf_counter())

    setup = Setup(job.options.settings, [LambdaCallback(on_train_epoch_end=after_epoch)])
    Fitter(lambda: setup, job.config.cache).fit(job.system, job.system.study.table, job.fold)
    return statistics.median(whole[1:]), statistics.median(bare[1:])
