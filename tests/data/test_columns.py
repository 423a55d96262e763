"""How columns and targets are read."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.model import cells, dates
from pipeline.model.encoder import Encoder
from pipeline.model.matrix import raw_matrix
from pipeline.model.schema import Schema

N = 120


def table(**columns):
    rng = np.random.default_rng(0)
    cycled = {name: np.resize(np.array(v, dtype=object), N) for name, v in columns.items()}
    return pd.DataFrame({"z": rng.normal(size=N), "y": rng.normal(size=N)} | cycled).infer_objects()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("PassengerId", range(500, 500 + N), None),
        ("video_id", range(500, 500 + N), None),
        ("Unnamed: 0", range(N), None),
        ("instant", range(1, N + 1), None),
        ("remark", [f"call back on line {i}" for i in range(N)], None),
        ("planet", ["Earth", " earth"], None),
        ("nothing", [None], None),
        ("x", range(N), "numeric"),
        ("year", range(1900, 1900 + N), "numeric"),
        ("paid", range(500, 500 + N), "numeric"),
        ("term", ["36 months", "60 months", "-"], "numeric"),
        ("store_id", [11, 12, 13], "categorical"),
        ("children", ["0", "1", "2", "3+"], "categorical"),
        ("deck", ["1st", "2nd", "3rd"], "categorical"),
        ("sex", ["f", "m"], "categorical"),
        ("ticked", ["x", None], "categorical"),
        ("smoker", ["Y", "n", None], "boolean"),
        ("flag", [0, 1], "boolean"),
        ("seen", ["13.01.2024", "02.03.2024"], "date"),
        ("order_date", [20240113, 20240302], "date"),
        ("dose_per_day", [40000, 45000], "numeric"),
    ],
)
def test_kinds_are_inferred(name, values, kind, from_frame):
    data = from_frame(table(**{name: values}))
    assert {column.name: column.kind for column in data.schema.columns}.get(name) == kind
    assert name in " ".join(data.notes)


def test_a_counter_with_nothing_beside_it_is_the_input(from_frame):
    assert from_frame(table(dose=range(N)).drop(columns="z")).schema.inputs == ("dose",)


def test_every_choice_can_be_overridden(from_frame):
    frame = table(ID=range(N), zone=[1, 2, 3], age=[*range(30), "old", -999], when=[2020, 2021])
    choices = {"numeric": ("id", "age"), "categorical": "Zone", "date": ("-1",), "drop": ("z",)}
    schema = from_frame(frame, missing=("-999",), **choices).schema
    assert [c.kind for c in schema.columns] == ["numeric", "categorical", "numeric", "date"]
    assert_array_equal(raw_matrix(schema, frame)[29:33, 2], [29, np.nan, np.nan, 0])
    with pytest.raises(InputError, match=r"data.drop: there is no column 'zome'.*'zone'"):
        from_frame(frame, drop=("zome",))
    with pytest.raises(InputError, match=r"both data.numeric and data.drop"):
        from_frame(frame, numeric=("z",), drop=("z",))


@pytest.mark.parametrize(
    ("values", "asked", "task", "classes"),
    [
        (range(3, 9), "auto", "regression", ()),
        (range(3), "auto", "multiclass", (0, 1, 2)),
        ([0, 0, 0, 1, 1, 2], "auto", "regression", ()),
        (range(3, 6), "multiclass", "multiclass", (3, 4, 5)),
        ([1.0, -1.0], "auto", "binary", (-1.0, 1.0)),
        ([0, 1], "regression", "regression", ()),
        ([True, False], "auto", "binary", (False, True)),
        (["Cat", "Cat", " cat", "None", "Dog"], "auto", "multiclass", ("Cat", "Dog", "None")),
        (["$1,200.50", "$80.00", "$3.10"], "auto", "regression", ()),
    ],
)
def test_tasks_and_labels(values, asked, task, classes, from_frame):
    data = from_frame(table(y=values), task=asked)
    stored = Schema.from_json(json.loads(json.dumps(asdict(data.schema))))
    assert (data.task, repr(stored.classes)) == (task, repr(classes))


def test_numbers_named_as_classes_are_classes(from_frame):
    assert from_frame(table(label=[0, 1, 2]), "label").task == "multiclass"


def test_rows_without_a_target_are_dropped_and_counted(from_frame):
    data = from_frame(table(y=[1.5, 2.5, "?", 4.0, None, 7.0]))
    assert data.rows + len(data.test_y) == 80
    assert "Dropped 40 of the rows" in " ".join(data.notes)


@pytest.mark.parametrize("classes", [False, True])
def test_a_column_that_gives_away_the_target_is_pointed_out(classes, from_frame):
    frame = table()
    frame["y"] += frame.z
    frame["after"] = np.exp(frame.y)
    if classes:
        frame["y"] = frame.y > 0
    warnings = [note for note in from_frame(frame).notes if "gives away" in note]
    assert len(warnings) == 1
    assert "'after'" in warnings[0]


def test_the_stored_schema_and_encoder_give_the_same_features(houses, from_frame):
    houses["owner"] = [f"secret{i}" for i in range(len(houses))]
    data = from_frame(houses, "price", test=houses)
    split, (encoder, *_) = data.split("robust", "float32")
    text = json.dumps([asdict(data.schema), asdict(encoder)], allow_nan=False)
    assert "secret" not in text
    schema, encoder = Schema.from_json(json.loads(text)[0]), Encoder.from_json(json.loads(text)[1])
    rows = houses.drop(columns=["price", "owner"]).iloc[:, ::-1].rename(columns=str.upper)
    assert_array_equal(
        encoder.transform(raw_matrix(schema, rows), "float32"), split.folds[0].test.x
    )
    with pytest.raises(InputError, match="lack the column 'tilt'"):
        raw_matrix(schema, houses.drop(columns="tilt"))


def test_a_letter_among_numbers_is_no_truth_value():
    with pytest.raises(InputError, match="holds 'T'"):
        cells.numbers(pd.Series(["0.5", "T"], name="rain"))


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5))
def test_amounts_survive_any_spelling(cents):
    for marks in (",.", ".,", " ,", "'."):
        spelt = [f"{c / 100:,.2f} €".translate(str.maketrans(",.", marks)) for c in cents]
        assert cells.numbers(pd.Series(spelt, name="a")).tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    "text",
    [
        "1970-02-01T06:00:00",
        "1970-02-01 08:00+02:00",
        "01/02/1970 6:00 AM",
        "1.2.70 06:00",
        "Feb 1, 1970 06:00",
        "25600.25",
    ],
)
def test_dates_are_days_since_1970(text):
    assert dates.days(pd.Series([text]), day_first=True).tolist() == [31.25]
