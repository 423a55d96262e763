"""Text columns, which give their common words as inputs."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.core.settings.data import TableData, Validation
from pipeline.data.dataset import load
from pipeline.model.matrix import raw_matrix

MAKES = {"Maruti": 0, "Honda": 2, "BMW": 9}


def cars(rows=400):
    rng = np.random.default_rng(0)
    makes, diesel = rng.choice([*MAKES], rows), rng.random(rows) < 0.5
    names = [
        f"{make} m{i} 1.2 {'(Diesel)' if d else 'petrol'} car"
        for i, (make, d) in enumerate(zip(makes, diesel, strict=True))
    ]
    price = pd.Series(makes).map(MAKES) + diesel + 0.1 * rng.normal(size=rows)
    return pd.DataFrame({"name": names, "age": rng.normal(size=rows), "price": price})


def read(frame, test=None, **options):
    frames = {"data": frame} | ({} if test is None else {"test": test})
    return load(TableData(target="price", **{"words": "auto"} | options), Validation(), 0, frames)


def test_the_words_are_those_that_tell_rows_apart_in_any_letter_case():
    data = read(cars())
    assert data.schema.columns[0].words == ("bmw", "diesel", "honda", "maruti", "petrol")
    assert "Text: name (5 words)." in data.notes
    new = pd.DataFrame({"name": ["a used  HONDA, diesel.", None, "unheard of"], "age": 0})
    expected = [[0, 1, 1, 0, 0], [np.nan] * 5, [0] * 5]
    np.testing.assert_array_equal(raw_matrix(data.schema, new)[:, :5], expected)


def test_test_rows_add_no_word():
    test = cars().assign(name=lambda frame: "Tesla " + frame.name + " electric", age=7.0)
    assert read(cars(), test).schema.columns[0] == read(cars()).schema.columns[0]


def test_the_limit_keeps_the_commonest_and_0_leaves_the_column_out():
    assert read(cars(), words=2).schema.columns[0].words == ("diesel", "petrol")
    assert read(cars(), words=0).schema.inputs == ("age",)
    many = cars(3000).assign(name=[f"a{i % 70} b{i % 71} c{i}" for i in range(3000)])
    assert len(read(many).schema.columns[0].words) == 100


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"order-{i}" for i in range(900)], None),
        ([f"town{i % 300}" for i in range(900)], "categorical"),
        ([f"grade {i % 30} clerk" for i in range(900)], "categorical"),
        ([f"make{i % 30} model{i % 300}" for i in range(900)], "text"),
    ],
)
def test_identifiers_and_levels_stay_what_they_are(cells, kind):
    kinds = {c.name: c.kind for c in read(cars(900).assign(name=cells)).schema.columns}
    assert kinds.get("name") == kind


def test_a_sweep_learns_from_the_words_and_predicts_from_a_file(occam, tmp_path):
    cars().to_csv(file := tmp_path / "cars.csv", index=False)
    said = occam("sweep", "data=table", f"data.path={file}", "data.target=price", "model=linear")
    assert said["final"]["metrics"]["rmse"] < 0.13
    (new := tmp_path / "new.csv").write_text("name,age\nbmw DIESEL,0\n")
    occam("predict", new, "-o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction[0] == pytest.approx(10, abs=0.1)
    assert next(iter(pipeline.load(store=occam.store).importance)) == "name"
