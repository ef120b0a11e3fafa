import shutil
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import noise, samples_of, write_audio

from voicedetect.audio.decode import decode, from_array
from voicedetect.corpora import screening
from voicedetect.corpora.base import TaskMissing
from voicedetect.corpora.demo import Demo
from voicedetect.corpora.hupa import HUPA
from voicedetect.corpora.pvqd import PVQD
from voicedetect.corpora.svd import SVD
from voicedetect.corpora.voiced import Voiced
from voicedetect.errors import UserError
from voicedetect.storage.cache import Cache

HEADER = (
    "AufnahmeID,AufnahmeTyp,AufnahmeDatum,Diagnose,SprecherID,Geburtsdatum,Geschlecht,Pathologien"
)


def class_counts(corpus):
    return corpus.table["label"].value_counts().sort_index().tolist()


def test_demo_repeats_for_a_seed(tmp_path):
    def first_voice(folder, seed):
        return samples_of(
            Demo(speakers=4, seed=seed).read(Cache(tmp_path / folder)).table["path"][0]
        )

    assert np.array_equal(first_voice("a", 0), first_voice("b", 0))
    assert not np.array_equal(first_voice("a", 0), first_voice("a", 1))


def test_svd_joins_visits_to_speakers_and_counts_what_it_leaves_out(tmp_path):
    rows = [
        "1,n,1998-06-30,,50,1970-07-01,w,",
        '2,p,1999-07-01,,50,1970-07-01,w,"Laryngitis, Gesangsstimme"',
        "3,p,1999-01-01,,51,1970-07-01,m,Sängerstimme",
        "139,n,1999-01-01,,52,1970-07-01,m,",
        "713,n,1999-01-01,,53,1970-07-01,m,",
    ]
    (tmp_path / "summary.csv").write_text("\n".join([HEADER, *rows]), encoding="utf-8")
    names = ["1-phrase.nsp", "x/y/1-phrase.wav", "1-phrase-egg.wav", "x/2-phrase.FLAC", "1-a_n.wav"]
    for name in [*names, *(f"{visit}-phrase.wav" for visit in (3, 139, 713, 966))]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    corpus = SVD(str(tmp_path)).read(Cache())
    assert corpus.table[["path", "speaker", "label", "age"]].to_numpy().tolist() == [
        [str(tmp_path / "1-phrase.nsp"), "50", "healthy", 27],
        [str(tmp_path / "x/2-phrase.FLAC"), "50", "pathological", 29],
    ]
    assert sorted(corpus.left_out.values()) == [1, 1, 1, 1]
    with pytest.raises(TaskMissing, match="It has: phrase, a"):
        SVD(str(tmp_path), "vowels").read(Cache())


def test_svd_agrees_with_the_fixed_cohort(shared):
    corpus = SVD(str(shared / "svd")).read(Cache())
    fixed = pd.read_csv(shared / "cohorts/phrase-balanced.csv", dtype={"speaker": str})
    ours, fixed = (t.set_index(t["path"].str.split("/").str[-1]) for t in (corpus.table, fixed))
    both = fixed.index.intersection(ours.index)
    assert len(fixed) - len(both) <= corpus.left_out["labelled only as a singer"] <= 17
    for column in ("speaker", "label", "sex"):
        assert ours[column][both].tolist() == fixed[column][both].tolist()
    assert (ours["age"][both] - fixed["age"][both]).abs().max() <= 1


@pytest.mark.parametrize(("task", "count"), [("phrase", 15), ("vowels", 45)])
def test_zenodo_archives_read_alike_zipped_or_not(shared, tmp_path, task, count):
    archives = shared / "svd-downloads/zenodo"
    for archive in archives.glob("*.zip"):
        zipfile.ZipFile(archive).extractall(tmp_path / archive.stem)
    zipped, unzipped = (
        screening.survey(SVD(str(folder), task).read(Cache()), Cache()).table
        for folder in (archives, tmp_path)
    )
    assert len(zipped) == count
    assert set(zipped["rate"]) == {50000}
    pd.testing.assert_frame_equal(zipped.drop(columns="path"), unzipped.drop(columns="path"))


def test_web_export_needs_the_table(shared):
    folder = str(shared / "svd-downloads/web-export")
    with pytest.raises(UserError, match="data.table"):
        SVD(folder).read(Cache())
    corpus = SVD(folder, table=str(shared / "svd/voice_data.csv")).read(Cache())
    assert screening.survey(corpus, Cache()).table["problem"].tolist() == ["", "", ""]


def test_voiced_takes_the_header_where_the_info_file_is_another_records(tmp_path):
    for name in ("voice001", "voice002"):
        (tmp_path / f"{name}.dat").touch()
        (tmp_path / f"{name}.hea").write_text("#<age>: 41  <sex>: M <diagnoses>: healthy <x>: y\n")
        info = "ID\tvoice001\r\nAge:\t54\r\nGender:\tf\r\nDiagnosis:\treflux laryngitis\r\n"
        (tmp_path / f"{name}-info.txt").write_bytes(info.encode())
    table = Voiced(str(tmp_path)).read(Cache()).table
    assert table[["label", "sex", "age"]].values.tolist() == [
        ["pathological", "female", 54],
        ["healthy", "male", 41],
    ]


def test_voiced(shared):
    corpus = Voiced(str(shared / "voiced")).read(Cache())
    assert class_counts(corpus) == [57, 151]
    assert corpus.table["sex"].value_counts().to_dict() == {"female": 135, "male": 73}
    copied = corpus.table.set_index("speaker").loc[["voice006", "voice054"]]
    assert copied[["sex", "age", "diagnosis"]].values.tolist() == [
        ["male", 41, "hyperkinetic dysphonia"],
        ["male", 60, "hyperkinetic dysphonia"],
    ]
    assert corpus.table["age"].notna().all()
    dump = from_array(np.loadtxt(shared / "voiced/voice001.txt"), 8000)
    audio = decode(shared / "voiced/voice001.dat")
    assert audio.source_rate == 8000
    np.testing.assert_allclose(audio.samples, dump.samples, atol=1e-5)


@pytest.mark.parametrize("rates", [("50 kHz", "25 kHz"), ("25 kHz",)])
def test_hupa_takes_each_recording_once(shared, tmp_path, rates):
    book = shutil.copy(shared / "hupa/HUPA_db.xlsx", tmp_path)
    number = 0
    for label in ("healthy", "pathological"):
        sheet = pd.read_excel(book, label.capitalize(), engine="openpyxl").dropna(
            subset="File name"
        )
        for rate in rates:
            folder = tmp_path / label / rate
            folder.mkdir(parents=True)
            names = (
                sheet["File name"] if rate == "50 kHz" else sheet["Original file name"].str.upper()
            )
            for name in names:
                number += 1
                write_audio(folder / name, noise(16000, number), int(rate[:2]) * 1000)
    corpus = screening.usable(screening.survey(HUPA(str(tmp_path)).read(Cache()), Cache()), False)
    table = corpus.table
    assert (class_counts(corpus), table["speaker"].nunique()) == ([239, 201], 440)
    assert set(table["rate"]) == {int(rates[0][:2]) * 1000}
    assert all(f"/{row.label}/" in row.path for row in table.itertuples())
    assert table["age"].isna().sum() == 3
    # The patients' tab has S before B.
    rated = table.set_index("speaker").loc["pathological/aala"]
    assert rated[["grade", "breathiness", "strain"]].tolist() == ["1", "1", "2"]
    assert (table[table["label"] == "healthy"]["sex"] == "male").sum() == 101
    assert not corpus.left_out


def test_older_hupa_release_has_spanish_sexes(tmp_path):
    book = openpyxl.Workbook()
    for tab, folder, sex in (("Normales", "Normal", "M"), ("Patológicos", "Pathol", "H")):
        sheet = book.create_sheet(tab)
        for row in (["Voces"], ["Archivo", "edad", "sexo"], ["Abc.nsp.wav", 40, sex]):
            sheet.append(row)
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "abc.wav").touch()
    book.save(tmp_path / "HUPA segmentada.xlsx")
    table = HUPA(str(tmp_path)).read(Cache()).table
    assert table[["speaker", "label", "sex"]].to_numpy().tolist() == [
        ["healthy/abc", "healthy", "female"],
        ["pathological/abc", "pathological", "male"],
    ]


def test_readers_pass_on_their_ratings(shared):
    voiced = Voiced(str(shared / "voiced")).read_for(Cache(), "VHI").table.set_index("speaker")
    assert voiced.loc["voice001", ["vhi", "rsi", "asked"]].tolist() == [15, 5, "15.0"]
    assert voiced.index[voiced["asked"] == ""].tolist() == ["voice006", "voice054"]


def test_pvqd_as_published(shared, tmp_path):
    shutil.copytree(shared / "pvqd-sheets", tmp_path / "Ratings Spreadsheets")
    for name in (shared / "pvqd-sheets/audio-files.txt").read_text().splitlines():
        (tmp_path / name).touch()
    corpus = PVQD(str(tmp_path)).read(Cache())
    assert (len(corpus.table), corpus.left_out.total()) == (289, 3)
    ours = corpus.table.set_index("speaker")
    assert ours["severity"].notna().all()  # SJ1001 and SJ2004 too
    known = pd.read_csv(shared / "pvqd/pvqd.csv").drop_duplicates("speaker").set_index("speaker")
    numbers, words = ["severity", "roughness", "strain", "grade", "age"], ["label", "sex", "site"]
    np.testing.assert_allclose(
        ours.loc[known.index, numbers].astype(float), known[numbers], atol=0.06
    )
    assert (ours.loc[known.index, words] == known[words].fillna("")).all(axis=None)
