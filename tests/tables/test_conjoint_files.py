"""Every layout of a choice study gives the same long table, or a message that names the fault."""

import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app

CHO = "7 1 2 2 1\n35\n2 1\n1 2\n2 1\n2 9\n2 1\n2 0\n1 1\n3 4\n8 1 2 1 0\n41\n2 1\n1 1\n2 2\n0 5\n"
LABELS = {"Brand": ["Zed", "Ace"], "Unit price": ["$0.99", "$1.50"]}
SINGLE = """\
id,task,concept,pos,a1,a2,response
007,1,1,2,1,2,0
007,1,2,1,2,1,1
7,1,1,1,2,2,1
7,1,2,2,1,0,0
"""
DESIGN = """\
Version,Task,Concept,Brand
1,1,1,1
1,1,2,2
1,2,1,2
1,2,2,3
2,3,1,3
2,3,2,1
2,4,1,1
2,4,2,2
"""
ANSWERS = "id,version,choice1,choice2,gender\na,2,1,2,F\nb,1,2,0,M\n"
DUAL = "version,task1,task2,choice1,choice2,buy1,buy2\n2,4.0,3.0,1,2,Yes,no\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="study.csv"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def frame(text):
    return pd.read_csv(io.StringIO(text))


def cells(table, name):
    return [None if pd.isna(cell) else cell for cell in table[name]]


def convert(*words, code=0):
    result = CliRunner().invoke(app, ["convert", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def options(name="study_long.toml"):
    return tomllib.loads(Path(name).read_text(encoding="utf-8"))


def test_cho_with_none_a_hidden_level_and_no_answer():
    table = pz.read_cho(saved(CHO.replace("\n", " \r\n\r\n"), "s.cho"), LABELS)
    assert [*table] == [
        *("respondent", "task", "alternative", "Brand", "Unit price"),
        *("chosen", "none", "seconds", "extra1"),
    ]
    assert cells(table, "Brand") == ["Zed", "Ace", None, "Ace", "Zed", None, "Zed", "Ace"]
    assert cells(table, "Unit price")[:5] == ["$1.50", "$0.99", None, None, "$0.99"]
    assert [*table["Brand"].cat.categories] == ["Zed", "Ace"]
    assert cells(table, "chosen") == [0, 1, 0, 0, 0, 1, 0, 0]
    assert cells(table, "none") == [0, 0, 1, 0, 0, 1, 0, 0]
    assert cells(table, "extra1") == [35] * 6 + [41] * 2
    pd.testing.assert_frame_equal(pz.read_table("s.cho"), pz.read_cho("s.cho"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("7 1 2 2 1", "7 1 2 2 2", "Line 1 .* dual response"),
        ("7 1 2 2 1", "7 1 2 3 1", "Line 11 .* count and depth of respondent 7's task 3"),
        ("7 1 2 2 1", "7 1 2 1 1", "Line 7 .* header"),
        ("7 1 2 2 1", "7 1 2 2 0", "Line 10 .* none flag to 1"),
        ("8 1 2 1 0", "7 1 2 1 0", "Line 11 .* repeats respondent 7"),
        ("8 1 2 1 0", "8 1 3 1 0", "Line 11 .* 3 attributes"),
        ("2 2\n0 5\n", "", "ends after line 14, before concept 2"),
        ("2 0\n", "2 x\n", "Line 8 .* '2 x'"),
        ("2 0\n", "3 0\n", "'Brand' has no label .* code 3.*respondent 7 task 2"),
    ],
)
def test_faults_of_a_cho_file(old, new, message):
    with pytest.raises(pz.InputError, match=message):
        pz.read_cho(saved(CHO.replace(old, new), "s.cho"), LABELS)


@pytest.mark.parametrize(
    "text",
    [
        "Levels\n\nBrand;Unit price\nZed;$0.99\nAce;$1.50\n",
        "Attribute,Code,Label\nBrand,2,Ace\nBrand,1,Zed\nUnit price,1,$0.99\nUnit price,2,$1.50\n",
    ],
)
def test_both_layouts_of_labels(text):
    expected = pz.read_cho(saved(CHO, "s.cho"), LABELS)
    pd.testing.assert_frame_equal(pz.read_cho("s.cho", saved(text)), expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"Brand": ["A", "B"]}, "2 attributes, but there are labels for 1"),
        ({**LABELS, "Brand": ["A", "A"]}, "'A' for codes 1 and 2"),
        ({**LABELS, "Brand": {0: "A", 1: "B", 2: "C"}}, "code 0"),
        ({"task": ["A", "B"], "b": [1, 2]}, "two columns called 'task'"),
    ],
)
def test_faults_of_labels(labels, message):
    with pytest.raises(pz.InputError, match=message):
        pz.read_cho(saved(CHO, "s.cho"), labels)


def test_single_csv_keeps_ids_and_other_columns():
    table = pz.read_single_csv(saved(SINGLE), LABELS, join=saved("id,age\n7,30\n007,50\n", "f.csv"))
    assert cells(table, "respondent") == ["007", "007", "7", "7"]
    assert cells(table, "Unit price") == ["$1.50", "$0.99", "$1.50", None]
    assert cells(table, "chosen") == [0, 1, 1, 0]
    assert [*table][-2:] == ["pos", "age"]
    assert cells(table, "age") == [50, 50, 30, 30]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SINGLE.replace("007", "7"), "same concept twice"),
        (SINGLE.replace("1,2,0\n", "1,2,1\n"), r"line 2, 3\).*several choices"),
        (SINGLE.replace("2,1,1\n", "2,1,2\n"), r"line 3\).*'response' is 2"),
        (SINGLE.replace("1,0,0", "1,x,0"), r"line 5\).*'a2' is 'x'"),
        (SINGLE.rsplit("\n", 2)[0], "one concept"),
        (SINGLE.split("\n", 1)[1], "no header"),
    ],
)
def test_faults_of_a_single_csv(text, message):
    with pytest.raises(pz.InputError, match=message):
        pz.read_single_csv(saved(text))


def test_design_with_plain_answers():
    table = pz.read_design(frame(DESIGN).iloc[::-1], saved(ANSWERS))
    assert cells(table, "Brand") == [3, 1, 1, 2, 1, 2, 2, 3]
    assert cells(table, "task") == [1, 1, 2, 2] * 2
    assert cells(table, "chosen") == [1, 0, 0, 1, 0, 1, 0, 0]
    assert cells(table, "gender") == ["F"] * 4 + ["M"] * 4
    table = pz.read_design(frame(DESIGN), frame(ANSWERS.replace("2,0", "2,3")), none=True)
    assert cells(table, "none") == [0, 0, 1] * 4
    assert cells(table, "chosen")[-3:] == [0, 0, 1]


def test_dual_response_with_pointers_to_tasks():
    table = pz.read_design(saved(DESIGN, "d.csv"), saved(DUAL))
    assert [*table][3:] == ["Brand", "chosen", "would_buy", "version"]
    assert cells(table, "Brand") == [1, 2, 3, 1]
    assert cells(table, "would_buy") == [1, 1, 0, 0]
    coded = pz.read_design("d.csv", frame(DUAL.replace("Yes,no", "1,2")), yes=1)
    pd.testing.assert_frame_equal(coded, table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANSWERS.replace("a,2", "a,9"), r"line 2\).*'version' is 9"),
        (ANSWERS.replace("b,", "a,"), "'id' is repeated"),
        (ANSWERS.replace("2,0", "2,3"), r"line 3\).*'choice2' is 3.*--none"),
        (ANSWERS.replace("choice2", "other"), "1 choice for a version that has 2"),
        (ANSWERS.replace("choice", "q"), "Name the choices"),
        (DUAL.replace("4.0", "1.0"), "'task1' is 1, no task of that version"),
        (DUAL.replace("Yes,no", "1,2"), "'buy2' is '2'.*--yes"),
        (DUAL.replace("Yes", ""), "'buy1' is blank after a choice"),
        (DUAL.replace("buy2", "buy3"), "do not pair up"),
    ],
)
def test_faults_of_answers(text, message):
    with pytest.raises(pz.InputError, match=message):
        pz.read_design(frame(DESIGN), saved(text))


@pytest.mark.parametrize(
    ("header", "picks", "names"),
    [
        ("price_1,price_2,price_10", (2, 1), [1, 2, 10]),
        ("price1,price2,price3", (2, 1), [1, 2, 3]),
        ("price.A,price.B,price.C", ("b", "A"), ["A", "b", "C"]),
        ("A_price,B_price,C_price", (2, 1), ["A", "B", "C"]),
        ("alt1_price,alt2_price,alt3_price", (2, 1), ["alt1", "alt2", "alt3"]),
    ],
)
def test_wide_headers(header, picks, names):
    table = pz.wide_to_long(frame(f"id,{header},choice\n5,1,2,3,{picks[0]}\n5,4,5,6,{picks[1]}\n"))
    assert cells(table, "alternative") == names * 2
    assert cells(table, "price") == [1, 2, 3, 4, 5, 6]
    assert cells(table, "task") == [1, 1, 1, 2, 2, 2]
    assert cells(table, "chosen") == [0, 1, 0, 1, 0, 0]


WIDE = """\
id,cost_car,cost_red_bus,seat_red_bus,av_car,mode,age
1,5,2,soft,1,car,30
1,,3,hard,0,no,30
2,6,4,soft,1,red bus,40
"""


def test_wide_with_availability_none_and_an_attribute_of_one_alternative():
    table = pz.wide_to_long(saved(WIDE), choice="mode", none="no")
    assert cells(table, "alternative")[:5] == ["car", "red bus", "none", "red bus", "none"]
    assert cells(table, "cost") == [5, 2, None, 3, None, 6, 4, None]
    assert cells(table, "seat") == [None, "soft", None, "hard", None, None, "soft", None]
    assert cells(table, "chosen") == [1, 0, 0, 0, 1, 0, 1, 0]
    assert [*table][3:] == ["cost", "seat", "chosen", "none", "age"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0,no", "0,car", r"line 3\).*not available"),
        ("0,no", "1,no", r"line 3\).*'cost_car' is blank"),
        ("0,no", "0,0", r"line 3\).*'0', which is no alternative"),
        ("hard", "Soft", "both 'soft' and 'Soft'"),
        (",age", ",cost_concern", "'cost_concern' .* nobody chose"),
    ],
)
def test_faults_of_a_wide_table(old, new, message):
    with pytest.raises(pz.InputError, match=message):
        pz.wide_to_long(saved(WIDE.replace(old, new)), choice="mode", none="no")


@pytest.mark.parametrize("seed", range(4))
def test_every_layout_of_a_random_study_gives_one_table(seed):
    rng = np.random.default_rng(seed)
    shape = people, tasks, size = 6, *rng.integers(2, 5, 2)
    codes, picks = rng.integers(1, 4, (*shape, 2)), rng.integers(1, size + 1, shape[:2])
    truth = pd.DataFrame(
        [
            (h + 1, t + 1, j + 1, *codes[h, t, j], int(picks[h, t] == j + 1))
            for h, t, j in np.ndindex(shape)
        ],
        columns=["respondent", "task", "alternative", "att1", "att2", "chosen"],
    )
    lines = []
    for h in range(people):
        lines.append([h + 1, 0, 2, tasks, 0])
        for t in range(tasks):
            lines += [[size, 1], *codes[h, t], [picks[h, t], 9]]
    design = truth.drop(columns="chosen").rename(columns={"respondent": "version"})
    answers = pd.DataFrame(picks, columns=range(1, tasks + 1)).add_prefix("choice")
    wide = truth.pivot(index=["respondent", "task"], columns="alternative", values=["att1", "att2"])
    wide.columns = [f"{name}_{place}" for name, place in wide.columns]
    for table in (
        pz.read_cho(saved("\n".join(" ".join(map(str, own)) for own in lines), "s.cho")),
        pz.read_single_csv(saved(truth.to_csv(sep=";", index=False))),
        pz.read_design(
            design.sample(frac=1, random_state=seed), answers.assign(version=range(1, 7))
        ),
        pz.wide_to_long(wide.reset_index().assign(choice=picks.ravel())),
    ):
        pd.testing.assert_frame_equal(table[[*truth]].astype(int), truth.astype(int))


def test_convert_writes_the_spec_and_says_what_it_read():
    pd.DataFrame(LABELS).to_excel("labels.xlsx", index=False)
    words = saved(CHO, "study.cho"), "--labels", "labels.xlsx"
    assert "--price 'Unit price'" in convert(*words)
    assert "--overwrite" in convert(*words, code=2)
    output = convert(*words, "--price", "unit price", "--holdout", 2, "--overwrite")
    for phrase in (
        "Respondents: 2",
        "Tasks: 3",
        'unanswered = "drop"',
        "study_long.toml study_long.csv",
    ):
        assert phrase in output
    assert options() == {
        "model": "choice",
        "formula": "chosen ~ Brand + `Unit price`",
        "respondent": "respondent",
        "task": "task",
        "price": "Unit price",
        "optional": ["Unit price"],
        "unanswered": "drop",
        "holdout": [2],
        "none": {"none": 1},
    }
    assert cells(pz.read_table("study_long.csv"), "Unit price")[:3] == [1.5, 0.99, None]


@pytest.mark.parametrize(
    "levels",
    [["007", "7"], ["=1+1", "-10% off"], ["$1", "$2"], ["NA", "None"], ["true", "false"], [1, 2]],
)
def test_converted_levels_read_back(levels):
    pd.DataFrame({'Odd "name"': levels, "b": ["x", "y"]}).to_csv("labels.csv", index=False)
    convert(saved(CHO.replace("2 0\n", "2 2\n"), "study.cho"), "--labels", "labels.csv")
    spec = pz.read_spec("study_long.toml")
    coding = spec.table.learn_coding(spec.usable(pz.read_table("study_long.csv", spec)))
    assert {*map(str, next(iter(coding.levels.values())))} == {*map(str, levels)}
    assert ",=" not in Path("study_long.csv").read_text(encoding="utf-8")


def test_convert_a_dual_response_a_wide_table_and_a_panel():
    convert(saved(DUAL), "--design", saved(DESIGN, "d.csv"))
    assert options()["dual_response"] == "would_buy"
    assert options()["formula"] == "chosen ~ C(Brand)"
    convert(
        saved(WIDE), "--wide", "--choice", "mode", "--none-value", "no", "--constants", "--out", "w"
    )
    assert options("w.toml")["formula"] == "chosen ~ alternative + cost + seat"
    panel = "household,trip,brand,chosen\n1,1,4,1\n1,1,5,0\n1,2,4,0\n1,2,5,1\n"
    convert(saved(panel), "--loyalty", "brand", "--order", "trip", "--out", "p.csv")
    assert options("p.toml")["formula"] == "chosen ~ C(brand) + brand_loyalty"
    assert cells(pz.read_table("p.csv"), "brand_loyalty") == pytest.approx([0.5, 0.5, 0.6, 0.4])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--price", "a1"], "labelled with an amount"),
        (["--holdout", 9], "no task 9"),
        (["--none"], "--none does not apply to a single CSV"),
        (["--out", "study.csv", "--overwrite"], "one of the files to be read"),
    ],
)
def test_convert_refuses_and_writes_nothing(words, message):
    assert message in convert(saved(SINGLE), *words, code=2)
    assert [path.name for path in Path().iterdir()] == ["study.csv"]


@pytest.mark.parametrize(
    ("words", "tasks"),
    [
        ("Training.cho --labels Training_labels.xlsx", 9000),
        ("missing.cho", 8998),
        ("none_option.cho", 9000),
        ("choicedata.csv --join demographics.csv", 3592),
    ],
)
def test_real_studies_are_ready_to_fit(outside, words, tasks):
    convert(
        *(outside(f"data/sawtooth/{w}") if "." in w else w for w in words.split()), "--out", "x"
    )
    spec = pz.read_spec("x.toml")
    assert spec.design(spec.usable(pz.read_table("x.csv", spec))).outcome.sum() == tasks


def test_a_real_dual_response(outside):
    names = "chocolate.design.csv", "chocolate.csv", "chocolate.levels.csv"
    design, answers, labels = (outside(f"data/sawtooth/{name}") for name in names)
    table = pz.read_design(design, answers, labels)
    assert len(table) == 403 * 6 * 4
    assert table.loc[table["chosen"] == 1, "would_buy"].sum() == 2014
    shown = pd.read_csv(design).query("Task == 469")
    assert (table["Brand"].cat.codes[:4] + 1).tolist() == shown["Brand"].tolist()
