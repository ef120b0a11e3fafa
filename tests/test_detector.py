import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch
from helpers import predictions_in, samples_of, write_audio, write_manifest

from voicedetect import Detector
from voicedetect.errors import UserError


@pytest.mark.parametrize("system", ["wsn-mlp", "mfcc_delta-cnn2d"])
def test_evaluate_and_predict_give_the_training_runs_scores(run, trained, tmp_path, system):
    (fold,) = trained.glob(f"{system}-*/fold0")
    saved = pd.read_csv(fold / "predictions.csv")
    result = run(
        "evaluate", f"checkpoint={fold / 'model.ckpt'}", "data.speakers=16", f"out={tmp_path}"
    )
    assert "Left out 8 training speaker(s), recognised by audio and by speaker ID" in result.out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "predictions.csv"), saved)
    printed = pd.read_csv(io.StringIO(run("predict", fold / "model.ckpt", *saved["path"]).out))
    columns = ["path", "score", "prediction"]
    pd.testing.assert_frame_equal(printed[columns], saved[columns], atol=1e-5)


def test_evaluate_asks_about_shared_ids(run, checkpoint, voices, tmp_path):
    renumbered = voices[16:].assign(speaker=list(voices["speaker"][:8]))
    command = [
        "evaluate",
        f"checkpoint={checkpoint}",
        *write_manifest(tmp_path / "my.csv", renumbered),
    ]
    assert "same_speakers" in run(*command, f"out={tmp_path}").err
    counts = []
    for same in ("false", "true"):
        assert run(*command, f"same_speakers={same}", f"out={tmp_path / same}").status == 0
        counts.append(len(predictions_in(tmp_path / same, "predictions.csv")))
    assert counts[0] == 8 > counts[1]


def test_evaluate_recognises_converted_copies_under_new_ids(run, checkpoint, voices, tmp_path):
    copies = [
        write_audio(
            tmp_path / f"{at}.wav", soxr.resample(samples_of(path) / 2, 16000, 44100), 44100
        )
        for at, path in enumerate(voices["path"])
    ]
    data = write_manifest(tmp_path / "my.csv", voices.assign(path=copies, speaker=range(24)))
    result = run("evaluate", f"checkpoint={checkpoint}", *data, f"out={tmp_path}")
    assert "Left out 8 training speaker(s)" in result.out


def test_evaluate_shows_undefined_metrics_for_one_class(run, checkpoint, voices, tmp_path):
    data = write_manifest(tmp_path / "my.csv", voices[17::2])
    result = run("evaluate", f"checkpoint={checkpoint}", *data, "mp3_kbps=16", f"out={tmp_path}")
    assert "undefined" in result.out
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert (len(summary), summary["auc"].isna().all()) == (2, True)
    assert run("report", tmp_path).status == 0


def test_a_checkpoint_names_no_file_or_speaker(checkpoint, voices):
    content = checkpoint.read_bytes()
    assert torch.load(checkpoint, weights_only=True)["format_version"] == 3
    for secret in (
        "synthetic00",
        ".wav",
        str(Path(voices["path"][0]).parents[3]),
        str(checkpoint.parents[2]),
    ):
        assert secret.encode() not in content


def test_bad_files_get_a_reason_and_stop_no_other(run, checkpoint, voices, tmp_path):
    voice = samples_of(voices["path"][0])
    (tmp_path / "corrupt.wav").write_bytes(b"RIFF" + bytes(range(200)))
    (tmp_path / "empty.wav").touch()
    soundfile.write(tmp_path / "nan.wav", np.r_[voice, np.nan], 16000, "FLOAT")
    write_audio(tmp_path / "silent.wav", 0 * voice)
    write_audio(tmp_path / "short.wav", voice[5000:7000])
    write_audio(tmp_path / "telephone.wav", voice[::2], 8000)
    write_audio(tmp_path / "voice.wav", voice)
    result = run("predict", checkpoint, tmp_path, tmp_path / "absent.wav")
    table = pd.read_csv(io.StringIO(result.out))
    reasons = [
        "unreadable",
        "empty",
        "non-finite",
        "too short",
        "silent",
        "sampled too low",
        "ok",
        "missing",
    ]
    assert all(status.startswith(r) for status, r in zip(table["status"], reasons, strict=True))
    assert table["score"].notna().tolist() == (table["status"] == "ok").tolist()
    assert result.status == 1


def test_arrays_and_lossless_copies_get_the_files_score(trained, voices, tmp_path):
    detector = Detector.load(next(trained.glob("mfcc*/fold0/model.ckpt")))
    voice = samples_of(voices["path"][0])
    copies = [
        voices["path"][0],
        write_audio(tmp_path / "a.flac", voice, codec="flac", channels=2),
        voice,
        torch.from_numpy(voice)[None],
        np.stack([voice, voice], axis=1),
        (voice * 32768).astype(np.int16),
        np.pad(voice, 8000),
    ]
    (score,) = {result.score for result in detector.predict(copies, sample_rate=16000)}
    assert 0 < score < 1
    with pytest.raises(UserError, match="sample_rate"):
        detector.predict(voice)


@pytest.mark.parametrize(
    "system", [["feature=wsn"], ["feature=waveform"], ["feature=mfcc"], ["feature=fusion"]]
)
def test_plots(train, run, voices, tmp_path, system):
    (file,) = train(*system, "data.speakers=8", "trainer.max_epochs=1").folder.glob(
        "*/*/model.ckpt"
    )
    awkward = write_audio(tmp_path / r"$\x$.wav", samples_of(voices["path"][0]))
    assert run("predict", file, awkward, awkward, "--plot", tmp_path / "plots").status == 0
    assert len(list((tmp_path / "plots").glob("*.png"))) == 2


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_unsound_checkpoints_get_a_message_and_run_nothing(run, checkpoint, voices, tmp_path):
    good, raw, marker = (
        torch.load(checkpoint, weights_only=True),
        checkpoint.read_bytes(),
        tmp_path / "ran",
    )
    flipped = bytearray(raw)
    flipped[len(raw) // 2] ^= 0xFF
    other_zip = io.BytesIO()
    with zipfile.ZipFile(other_zip, "w") as archive:
        archive.writestr("a.txt", "a")
    call = {"part": "os.mkdir", "path": str(marker)}
    for content, message in [
        (raw[:1000], "cut short"),
        (b"", "cut short"),
        (bytes(flipped), "damaged"),
        (other_zip.getvalue(), "not a voicedetect checkpoint"),
        ({"state_dict": {}}, "not a voicedetect checkpoint"),
        (good | {"format_version": 4}, "Upgrade"),
        (good | {"card": Payload(marker)}, "not a voicedetect checkpoint"),
        (good | {"models": [good["models"][0] | {"frontend": call}]}, "is not a FrontEnd"),
        (good | {"models": [good["models"][0] | {"state": {}}]}, "incomplete"),
    ]:
        file = tmp_path / "bad.ckpt"
        file.write_bytes(content) if isinstance(content, bytes) else torch.save(content, file)
        result = run("predict", file, voices["path"][0])
        assert (result.status, message in result.err) == (2, True), result.err
    assert not marker.exists()


@pytest.mark.slow
def test_light_commands_import_nothing_heavy(checkpoint, voices):
    script = f"""
import sys
from voicedetect.cli.main import main
assert main(["--help"]) == 0 and "numpy" not in sys.modules
import voicedetect.report.page
assert "torch" not in sys.modules
assert main(["predict", {str(checkpoint)!r}, {voices["path"][0]!r}]) == 0
assert not {{"pytorch_lightning", "hydra", "sklearn", "wandb"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(command in done.stdout for command in ("train", "evaluate", "inspect", "download"))
