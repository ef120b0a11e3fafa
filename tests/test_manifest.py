import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedetect.corpora import sheets
from voicedetect.corpora.manifest import Manifest
from voicedetect.errors import UserError
from voicedetect.storage.cache import Cache

CLEAN = """path,speaker,label,sex,age,date
audio/Müller.wav,007,healthy,female,31.5,2020-03-25
audio/b.wav,NA1,pathological,male,,2020-04-02
"""
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    (tmp_path / "audio").mkdir()
    for name in ("Müller.wav", "b.wav"):
        (tmp_path / "audio" / name).touch()

    def read(content, name="my.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return Manifest(str(tmp_path / name), **settings).read(Cache()).table

    return read


def test_the_clean_file(read, tmp_path):
    table = read(CLEAN)
    assert table["path"][0] == str(tmp_path / "audio/Müller.wav")
    assert table["speaker"].tolist() == ["007", "NA1"]
    assert table["age"].fillna(-1).tolist() == [31.5, -1]


FORMS = {
    "semicolons and decimal commas": SEMICOLONS.replace("31.5", "31,5"),
    "quoted decimal commas": CLEAN.replace("31.5", '"31,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "header spellings": CLEAN.replace(
        "path,speaker,label,sex", "File Name, Speaker_ID ,LABEL,Gender (M/F)"
    ),
    "title and blank rows": "Study 3; final\n;;\n\n"
    + SEMICOLONS.replace("\na", "\n;;;;;\na")
    + "\n",
    "excel's separator line": "sep=;\n" + SEMICOLONS,
    "backslashes": CLEAN.replace("audio/", ".\\audio\\"),
    "another computer's paths": CLEAN.replace("audio/", "C:\\Users\\me\\audio\\"),
    "path case": CLEAN.replace("audio/b.wav", "Audio/B.WAV"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "spellings": CLEAN.replace("healthy,female", "Control,W").replace(
        "pathological,male,", "PATIENT,m,n/a"
    ),
    "dotted dates": CLEAN.replace("2020-03-25", "25.03.2020").replace("2020-04-02", "2.4.2020"),
    "american dates": CLEAN.replace("2020-03-25", "3/25/2020").replace(
        "2020-04-02", "4/2/2020 9:30"
    ),
    "row order": "\n".join(CLEAN.splitlines()[at] for at in (0, 2, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), read(CLEAN))


def test_a_workbook_gives_the_clean_result(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Recordings")
    for row in (
        ["Study 3"],
        [],
        ["Path", "Speaker", "Label", "Sex", "Age", "Date"],
        ["audio/Müller.wav", "007", "healthy", "F", 31.5, datetime.datetime(2020, 3, 25)],
        ["audio/b.wav", "NA1", "pathological", "M", None, datetime.date(2020, 4, 2)],
    ):
        sheet.append(row)
    book.save(tmp_path / "my.xlsx")
    pd.testing.assert_frame_equal(read(None, "my.xlsx"), read(CLEAN))


def test_settings_map_other_spellings(read):
    coded = CLEAN.replace("healthy,female", "0,2").replace("pathological,male", "1.0,1")
    table = read(coded, healthy=["0"], pathological=["1"], female=["2"], male=["1"])
    pd.testing.assert_frame_equal(table, read(CLEAN))


DOUBTFUL_DATES = CLEAN.replace("2020-03-25", "03/05/2020").replace("2020-04-02", "04/02/2020")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("speaker", "who"), "one_recording_per_speaker=true"),
        (CLEAN.replace("label", "group"), "column named label"),
        (CLEAN.replace("healthy", "0"), "row 2: unknown label '0'.*data.healthy"),
        (CLEAN.replace("healthy", ""), "row 2: no label"),
        (CLEAN.replace(",male", ",H"), "row 3: unknown sex 'H'"),
        (CLEAN.replace("NA1", ""), "row 3: no speaker"),
        (CLEAN.replace("NA1", "7"), "'7' may be the same person as '007'"),
        (CLEAN.replace("NA1", "p-1").replace("007", "P01"), "may be the same person"),
        (CLEAN.replace("31.5", "old").replace("healthy", "helthy"), "(?s)helthy.*age 'old'"),
        (CLEAN.replace("31.5", "1987"), "age '1987'"),
        (CLEAN.replace("31.5", "31,5"), "more cells than the header"),
        (CLEAN.replace("2020-03-25", '"2020-03-25'), "never closed"),
        (CLEAN.replace("sex", "Label"), "two columns named label"),
        (DOUBTFUL_DATES, "could be 2020-05-03 or 2020-03-05.*date_format"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "no header row"),
    ],
)
def test_a_doubtful_file_names_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_date_format_settles_the_doubt(read):
    assert read(DOUBTFUL_DATES, date_format="%d/%m/%Y")["date"][0] == "2020-05-03"


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 1), ("MAX_BYTES", 50)])
def test_limits(read, monkeypatch, limit, value):
    monkeypatch.setattr(sheets, limit, value)
    with pytest.raises(UserError, match="over the limit"):
        read(CLEAN)


@given(damage=st.binary(max_size=12), at=st.integers(0, len(CLEAN)))
def test_damage_never_gives_a_traceback(tmp_path_factory, damage, at):
    file = tmp_path_factory.mktemp("damaged") / "my.csv"
    file.write_bytes(CLEAN.encode()[:at] + damage + CLEAN.encode()[at:])
    try:
        assert len(Manifest(str(file)).read(Cache()).table) >= 2
    except UserError as error:
        assert "my.csv" in str(error)


def test_class_folders_follow_the_speaker_rule(tmp_path):
    for name in ("Healthy/a.wav", "pathological/x/a.WAV", "pathological/._a.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(UserError, match="one_recording_per_speaker"):
        Manifest(str(tmp_path)).read(Cache())
    table = Manifest(str(tmp_path), one_recording_per_speaker=True).read(Cache()).table
    assert table["label"].tolist() == ["healthy", "pathological"]
    assert table["speaker"].is_unique
