"""Training on fresh random crops, with augmentation on the device."""

import numpy as np
import pytest
import torch
from helpers import noise
from pytorch_lightning import Callback
from scipy import signal

import voicedetect as vd
from voicedetect.audio.augment import Augmentation
from voicedetect.audio.prepare import Preparation
from voicedetect.experiment.compose import shipped
from voicedetect.training.crops import augment

AS_IT_IS = Preparation(normalize=False, low_cut_hz=0)


def spectrum_db(waveforms):
    return 10 * np.log10(signal.welch(np.asarray(waveforms), 16000, nperseg=256)[1].mean(0))


@pytest.mark.parametrize(
    "effect",
    [
        {"reverb_rt60_s": (0.1, 0.1), "reverb_below_db": (0, 0)},
        {"noise_snr_db": (0, 0)},
        {"colour_db": (3, 3)},
        {"low_cut_hz": (600, 600)},
        {"band_limit_hz": (6000, 6000)},
        {"gain_db": (6, 6)},
    ],
)
def test_each_effect_changes_the_spectrum_as_its_numpy_twin_does(effect):
    settings, crops = Augmentation(probability=1.0, **effect), noise(200 * 4000).view(200, -1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    ours = spectrum_db(augment(crops, settings, AS_IT_IS))
    theirs = spectrum_db([settings(crop.numpy(), random) for crop in crops])
    np.testing.assert_allclose(ours[6:85], theirs[6:85], atol=1.5)
    assert np.abs(ours - spectrum_db(crops)).max() > 1


def test_augmentation_stays_on_the_device_and_keeps_the_level():
    settings, crops = Augmentation(**shipped("augment")["everyday"]), noise(32000).view(8, -1)
    assert augment(crops.to("meta"), settings, Preparation()).is_meta
    result = augment(crops, settings, Preparation())
    torch.testing.assert_close(result.norm(dim=1), crops.norm(dim=1))


def test_a_network_learns_from_crops_that_are_new_in_each_epoch_and_repeat_by_seed():
    class Witness(Callback):
        changes_result = False

        def on_train_batch_start(self, trainer, module, batch, index):
            assert batch.crops.shape[1] == 8000
            seen.extend(batch.crops[:, 4000].tolist())

    settings = {"data.speakers": 40, "holdout": 0.4, "augment": "channel", "trainer.max_epochs": 6}
    settings |= {"model.fit.crop_s": 0.5, "try_degradations": False, "augment.mp3_kbps": None}
    runs = []
    for _ in range(2):
        runs.append(seen := [])
        system = {"feature": "quality", "model": "dnn", "callbacks": [Witness()]}
        results = vd.cross_validate(**system, settings=settings)
    assert len(set(seen)) > 0.98 * len(seen) > 200
    assert runs[0] == runs[1] or torch.cuda.is_available()
    assert results.summary["auc"][0] > 0.8
