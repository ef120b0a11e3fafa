"""Tables from clinics: visits, IDs, stretches, tasks and rows that list no recording."""

from pathlib import Path

import pandas as pd
import pytest

from voicedetect.components import describe
from voicedetect.components.settings import without_local_paths
from voicedetect.corpora.base import ASKED
from voicedetect.corpora.demo import Demo
from voicedetect.corpora.listing import listed
from voicedetect.corpora.manifest import Manifest
from voicedetect.corpora.names import find_task
from voicedetect.corpora.several import Several
from voicedetect.errors import UserError
from voicedetect.runtime.sources import list_sources
from voicedetect.storage.cache import Cache


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="my.csv"):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / name

    return write


def for_training(file, column=None, **settings):
    return Manifest(str(file), **settings).read_for(Cache(), column).table


def for_predicting(file, **settings):
    return list(listed([file], settings))


both_readers = pytest.mark.parametrize("read", [for_training, for_predicting])


def two_recordings(write, header, first, second):
    return write(f"path,speaker,label,{header}", f"a.wav,1,p,{first}", f"b.wav,1,p,{second}")


@both_readers
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("phase", "pre", "post"),
        ("Messung", "vorher", "nachher"),
        ("x", "PreOp", "postop"),
        ("x", "", "after"),
        ("Momento", "1", "2"),
        ("medication", "OFF", "ON"),
        ("x", "T0", "T1"),
        ("Time", "9:10 am", "3:30 pm"),
    ],
)
def test_two_visits_on_one_day_are_never_merged(write, read, header, first, second):
    file = two_recordings(write, f"date,{header}", f"2026-03-02,{first}", f"2026-03-02,{second}")
    with pytest.raises(UserError, match=f"my.csv.*visits apart.*data.columns.visit={header}"):
        read(file)
    assert len(read(file, columns={"visit": False})) == 2
    assert for_training(file, columns={"visit": header})["visit"].tolist() == [first, second]


def test_times_of_day_tell_visits_apart_only_if_hours_lie_between(write):
    assert for_predicting(two_recordings(write, "date", "2026-03-02 09:00", "2026-03-02 09:04"))
    with pytest.raises(UserError, match="hours apart"):
        for_predicting(two_recordings(write, "date", "2026-03-02 09:00", "2026-03-02 15:00"))


@both_readers
def test_other_columns_may_vary_within_a_visit(write, read):
    header = "date,take,saved,Shimmer in dB,Harmonics to noise,channels"
    first, second = (f"2026-03-02,{n},2026-03-02 9:0{n},0.{n},2{n},2" for n in (1, 2))
    assert len(read(two_recordings(write, header, first, second))) == 2


@pytest.mark.parametrize(
    ("header", "first", "later"),
    [
        ("date", "2025-01-10", "2025-09-10"),
        ("date", "", "2025-09-10"),
        ("Session", "baseline", "6 weeks"),
        ("age", "40", "41"),
    ],
)
def test_only_what_cannot_change_passes_to_another_visit(write, header, first, later):
    rows = f"a.wav,1,p,f,polyp,{first}", f"b.wav,1,,,,{later}"
    file = write(f"path,speaker,label,sex,diagnosis,{header}", *rows)
    table = for_training(file, skip_unlabelled=True)
    assert table.loc[1, ["label", "diagnosis", "sex"]].tolist() == ["", "", "female"]
    with pytest.raises(UserError, match="row 3: no label.*skip_unlabelled"):
        for_training(file)


def test_a_visits_row_serves_its_own_recordings(write):
    rows = ",1,p,pre,2025-01-10", "a.wav,1,,pre,", ",1,h,post,2025-02-10", "b.wav,1,,post,"
    table = for_training(write("path,speaker,label,visit,date", *rows))
    assert table["label"].tolist() == ["pathological", "healthy"]
    assert table["date"].tolist() == ["2025-01-10", "2025-02-10"]


def test_a_blank_among_ratings_per_recording_stays_blank(write):
    once = "path,speaker,visit,grade", "a.wav,1,v1,2", "b.wav,1,v1,"
    assert for_training(write(*once), "grade")[ASKED].tolist() == ["2", "2"]
    each = write(*once, "c.wav,2,v1,1", "d.wav,2,v1,3")
    assert for_training(each, "grade")[ASKED].tolist() == ["2", "", "1", "3"]


@both_readers
@pytest.mark.parametrize(
    ("header", "first", "second", "message"),
    [
        ("Geschlecht", "w", "m", "more than one sex.*data.columns.sex=false"),
        ("age", "46", "63", "ages from 46 to 63"),
        ("age,date", "46,2020-01-01", "51,2021-01-01", "no dates explain"),
        ("age,date", "51,2020-01-01", "46,2025-01-01", "no dates explain"),
        ("age,visit", "20,pre", "63,post", "no dates explain"),
    ],
)
def test_one_id_for_two_people_stops(write, read, header, first, second, message):
    with pytest.raises(UserError, match=f"my.csv, row 3: speaker '1'.*{message}"):
        read(file := two_recordings(write, header, first, second))
    assert len(read(file, columns={"sex": False, "age": False})) == 2


@both_readers
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("sex,age", "F,46", "female,47"),
        ("Age (months)", "46", "58"),
        ("age,date", "46,2010-01-01", "56,2020-03-01"),
        ("age,date", "46,2010-01-01", "46,2020-03-01"),
    ],
)
def test_one_person_may_grow_older(write, read, header, first, second):
    assert len(read(two_recordings(write, header, first, second))) == 2


@both_readers
@pytest.mark.parametrize("rounded", ["4.40123E+11", "4,4E+11"])
def test_a_rounded_id_stops(write, read, rounded):
    with pytest.raises(UserError, match="spreadsheet has rounded"):
        read(write("path;speaker;label", f"a.wav;{rounded};h", f"b.wav;{rounded};h"))


@pytest.mark.parametrize(
    ("header", "cells", "fragment"),
    [
        ("start,end", "0 days 00:00:00.500000,0 days 00:00:02.190000", "#t=0.5,2.19"),
        ("start,end", "0 days,NaT", ""),
        ("Begin Time - ss.msec,End Time - ss.msec", "0.5,2.19", "#t=0.5,2.19"),
        ("Begin Time - msec,End Time - msec", "500,2190", "#t=0.5,2.19"),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:00:00.5,0:0:02.19", "#t=0.5,2.19"),
    ],
)
def test_the_stretches_of_audformat_and_elan(write, header, cells, fragment):
    (only,) = for_predicting(write(f"{header},File", f"{cells},a.wav"))
    assert Path(only.name).name == f"a.wav{fragment}"


@both_readers
@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("vowel_start,vowel_end", "1,2", "start=vowel_start data.columns.end=vowel_end"),
        ("Startzeit,Endzeit", "1,2", "start=Startzeit data.columns.end=Endzeit"),
        ("From (s),to", "1,2", "data.columns.end=to"),
        ("start,finish", "1,2", "data.columns.end=finish"),
        ("start,length", "1,2", "data.columns.duration=length"),
        ("start,end", "00:00:01:12,00:00:02:00", "is not a time"),
        ("Start (µs),End (µs)", "1,2", "not in a unit of time"),
        ("mic channel", "2", 'data.columns.channel="mic channel"'),
    ],
)
def test_a_column_that_chooses_audio_is_never_ignored(write, read, header, cells, message):
    with pytest.raises(UserError, match=message):
        read(file := two_recordings(write, header, cells, cells))
    assert len(read(file, columns={"start": False, "end": False, "channel": False})) == 2


@pytest.mark.parametrize("tasks", [["/o/", "/ö/"], ["ɛ", "ɛ̃"], ["vowel a", "vowel å"]])
def test_accents_make_another_task(write, tasks):
    file = two_recordings(write, "task", *tasks)
    assert for_training(file)["task"].tolist() == tasks
    assert for_training(file, task=tasks[1].upper())["task"].tolist() == tasks[1:]
    assert find_task(tasks[1], tasks) == tasks[1]
    assert not find_task(tasks[1], tasks[:1])


def test_a_task_is_still_found_under_another_spelling():
    kinds = dict.fromkeys(["/a/", "Oración"])
    assert [find_task(name, kinds) for name in ("A", "oracion")] == list(kinds)


def test_a_task_is_no_local_path():
    card = {"study": {"task": "/a/-/i/"}, "tasks": ["/a/", "/a/ + /i/"]}
    assert without_local_paths(card) == card
    assert without_local_paths(["/home/me/", "/home/me/a.csv"]) == ["(local)"] * 2


CLEAN = (
    "path,speaker,label,age,date,start",
    "a.wav,1,h,30,2025-01-03,0.5",
    "b.wav,2,p,4,2025-01-04,1",
)
FORMS = {
    "serial dates": (CLEAN[0], "a.wav,1,h,30,45660,0.5", "b.wav,2,p,4,45661.75,1"),
    "serial and typed dates": (*CLEAN[:2], "b.wav,2,p,4,45661,1"),
    "totals": (*CLEAN, "Total,2,,34,,", "Mean (SD),,,17 (18),,"),
    "totals under the speakers": (*CLEAN[:2], ",Summe,,30,,", CLEAN[2], ",n = 2,,,,"),
    "totals without a title": (*CLEAN, ",,,17,,"),
    "units": (CLEAN[0], ",,,years,yyyy-mm-dd,s", *CLEAN[1:]),
    "no units": (CLEAN[0], ",,,-,,-", *CLEAN[1:]),
    "other units": (
        *(CLEAN[0], "(wav),-,-,[months],,ms"),
        *("a.wav,1,h,360,2025-01-03,500", "b.wav,2,p,48,2025-01-04,1000"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_spreadsheets_habits_give_the_clean_result(write, form):
    file, clean = write(*FORMS[form]), write(*CLEAN, name="clean.csv")
    pd.testing.assert_frame_equal(for_training(file), for_training(clean))
    assert for_predicting(file) == for_predicting(clean)


def test_a_speaker_named_like_a_total_is_kept(write):
    assert for_training(write("path,speaker,label", ",Max,h", "a.wav,Max,"))["label"].any()


@both_readers
@pytest.mark.parametrize("label", ["healthy", "patient"])
def test_a_table_without_a_header_is_told_to_add_one(write, read, label):
    with pytest.raises(UserError, match="my.csv has no header row: it starts with a recording"):
        read(write(f"a.wav,1,{label}", f"b.wav,2,{label}"))


@pytest.mark.parametrize("opened", [listed, list_sources])
def test_a_manifest_may_come_beside_audio_files(write, tmp_path, opened):
    manifest, notes = write("path,speaker", "a.wav,7"), write("Call back", name="notes.txt")
    found = opened([write(name="a.wav"), tmp_path / "b.wav", manifest, notes])
    assert [(Path(entry.name).name, entry.about) for entry in found] == [
        ("b.wav", {}),
        ("a.wav", {"speaker": "7"}),
    ]


def test_several_corpora_that_share_ids_need_an_answer(write):
    corpora = {
        name: {
            "part": describe(Manifest()).part,
            "path": str(write("path,speaker,label", row, name=f"{name}.csv")),
        }
        for name, row in {"x": "a.wav,P01,h", "y": "b.wav,p1,h", "z": "c.wav,P2,h"}.items()
    }
    with pytest.raises(UserError, match="y shares 1 speaker ID.* with x: p1.*data.same_speakers"):
        Several(corpora).read(Cache())
    for answer, people in ((True, 2), (False, 3)):
        assert Several(corpora, answer).read(Cache()).table["speaker"].nunique() == people


def test_two_public_corpora_need_no_answer():
    corpora = {
        f"demo{seed}": {"part": describe(Demo()).part, "speakers": 4, "seed": seed}
        for seed in (0, 1)
    }
    assert Several(corpora).read(Cache()).table["speaker"].nunique() == 8


@both_readers
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("x", "week 0", "week 6"),
        ("x", "0 Monate", "6 Monate"),
        ("when", "1st visit", "2nd visit"),
        ("x", "BL", "FU"),
        ("Tid", "före", "efter"),
        ("year", "2019", "2024"),
        ("Appointment no.", "1", "2"),
        ("time", "1", "2"),
        ("notes", "", "after therapy"),
    ],
)
def test_counted_visits_are_never_merged(write, read, header, first, second):
    with pytest.raises(UserError, match="visits apart"):
        read(two_recordings(write, header, first, second))


@both_readers
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("notes", "", "repeated after cough"),
        ("prompt", "aaa", "Good morning"),
        ("Mean period (ms)", "5.1", "4.9"),
        ("Start F0,End F0", "190,200", "180,210"),
        ("therapy_start,therapy_end", "2020,2021", "2020,2021"),
        ("Start of symptoms (months)", "6", "6"),
        ("vhi_start,vhi_end", "60,20", "60,20"),
    ],
)
def test_remarks_and_measures_name_no_visit_or_stretch(write, read, header, first, second):
    assert len(read(two_recordings(write, header, first, second))) == 2


@both_readers
@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("segment", "0.5-2.19"),
        ("timestamps", "0:01 - 0:05"),
        ("start,slut", "1,2"),
        ("开始时间,结束时间", "1,2"),
        ("başlangıç,bitiş", "1,2"),
    ],
)
def test_stretches_in_other_forms_stop_the_run(write, read, header, times):
    with pytest.raises(UserError, match="may choose a part"):
        read(two_recordings(write, header, times, times))


def test_totals_are_told_from_recordings_without_an_extension(write):
    file = write("path,speaker,label,age", "N_01_a,1,h,20", "P_02_a,2,p,30", ",,Total,50")
    assert for_training(file)["speaker"].tolist() == ["1", "2"]
