"""Every row to predict for is read by the stored schema, or refused by row and cell."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.api import inputs
from pipeline.data import files
from pipeline.errors import InputError
from pipeline.model.matrix import raw_matrix
from pipeline.model.review import Review

N, NAN = 200, np.nan
RNG = np.random.default_rng(0)
SHOP = pd.DataFrame(
    {
        "quality": RNG.choice(["average", "good", "poor"], N),
        "weight": [f"{kg} kg" for kg in RNG.integers(5, 50, N)],
        "garage": RNG.choice(["yes", "no"], N),
        "y": RNG.normal(size=N),
    }
)
HEADER = "quality,weight,garage\n"
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")


@pytest.fixture(params=[2, 1000], ids=["in pieces", "whole"])
def read(request, from_frame, tmp_path, monkeypatch):
    def build(text, frame=SHOP):
        schema, path = from_frame(frame).schema, tmp_path / "new.csv"
        path.write_text(text)
        monkeypatch.setattr(files, "_piece_rows", lambda *_: request.param)
        review, matrices = Review(schema), []
        for rows in files.read_rows(path, schema):
            matrices.append(raw_matrix(schema, rows))
            review.add(rows, matrices[-1])
        return np.vstack(matrices), " ".join(review.warn())

    return build


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        (HEADER + "good,10,no\naverage,11,\n", [10, 11]),
        (HEADER + "good,10,no\n,,\npoor,11,no\n,,\n", [10, NAN, 11, NAN]),
        (HEADER + ",,\ngood,10,no\n", [NAN, 10]),
        (HEADER + ",-,-\ngood,10,no\npoor,11,no\n", [NAN, 10, 11]),
        (HEADER + "good,10,no\n\npoor,11,no\n", [10, 11]),
        ("name," + HEADER + "Ann,good,10,\nTotal,,11,\n", [10, 11]),
        ("good,,\n,,\npoor,10,no\npoor,11,no\ngood,12,no\n", [NAN, NAN, 10, 11, 12]),
    ],
)
def test_each_row_keeps_its_place(text, weights, read):
    assert_array_equal(read(text)[0][:, 1], weights)


def test_blank_cells_of_one_column_are_rows(read):
    assert_array_equal(read('weight\n\n5\n""\n\n', SHOP[["weight", "y"]])[0][:, 0], [NAN, 5, NAN])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "good,10000 g,no\n", r"row 1, holds '10000 g', which is not a number in 'kg'"),
        (HEADER + "good,5,no\naverage,10 g,\n", "row 2, holds '10 g'"),
        (HEADER + ",heavy,\ngood,10,no\npoor,11,no\n", "row 1, holds 'heavy'"),
        (HEADER + "good,10,no\n,Total,\n", "row 2, holds 'Total'"),
        (HEADER + "good,10,no\npoor,1", "line 3 has fewer than 3 fields"),
        (HEADER + "good,no\npoor,10,no\n", "line 2 has fewer than 3 fields"),
        (HEADER + "good,10,no\n" + HEADER + "poor,10,no\n", "row 2 repeats the header"),
        ("weight," + HEADER + "9,good,10,no\n", "two columns named 'weight'"),
        (HEADER + "A,10,no\nB,10,no\npoor,10,no\n", "unseen values in 2 of 3 rows: 'A', 'B'"),
    ],
)
def test_what_the_schema_cannot_read_is_refused(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("good,10,yes\ngood,10,no\ngood,10,ja\ngood,10,7\n", "in 2 of 4 rows: 'ja', '7'"),
        ("Fair,10,no\n", "'quality' has unseen values in 1 of 1 rows: 'Fair'"),
        ("good,9,no\n,-,-\n", "no input, such as data row 2"),
        ("good,,no\npoor,,no\n", "'weight' is empty"),
        ("good,10,no\ngood,10000,no\n", "data row 2 holds 10000"),
    ],
)
def test_doubtful_cells_are_pointed_out(rows, note, read):
    assert note in read(HEADER + rows)[1]
    assert read(HEADER + "GOOD ,60,Y\n")[1] == ""


@pytest.mark.parametrize("scaling", ["none", "standard", "robust"])
@pytest.mark.parametrize(
    "levels", [["male", "male", "female"], list("abcc"), ["yes", "yes", "no"], [*"ab" * 99, "?!"]]
)
def test_an_unseen_level_is_the_average_level(levels, scaling, from_frame):
    data = from_frame(pd.DataFrame({"x": np.resize(levels, N), "y": SHOP.y}))
    split, encoders = data.split(scaling, "float64")
    cells = ["M"] if "yes" in levels else ["M", None]
    for row in encoders[0].transform(
        raw_matrix(data.schema, pd.DataFrame({"x": cells})), "float64"
    ):
        assert_allclose(row, split.folds[0].train.x.mean(axis=0), atol=1e-12)


def test_a_percentage_is_one_value_in_a_workbook_and_its_csv(from_frame):
    share = np.arange(N) % 30
    bare, signed, points = (
        from_frame(pd.DataFrame({"x": x, "y": SHOP.y})).schema
        for x in (share / 100, [f"{s}%" for s in share], share)
    )
    for schema, expected in (bare, 0.12), (signed, 12):
        for cell in "12%", 0.12:
            assert_allclose(raw_matrix(schema, pd.DataFrame({"x": [cell]})), [[expected]])
    for schema, cell in (signed, 12), (points, "12%"):
        with pytest.raises(InputError, match="row 1"):
            raw_matrix(schema, pd.DataFrame({"x": [cell]}))


def test_whole_numbers_are_names_in_a_frame_and_places_in_an_array(from_frame):
    frame = pd.DataFrame(RNG.normal(size=(N, 3)), columns=[2, 0, 1])
    schema = from_frame(frame.assign(y=SHOP.y)).schema
    for rows in frame, frame[[0, 1, 2]], frame.to_numpy():
        assert_array_equal(raw_matrix(schema, inputs.frame(rows)), frame)


def test_one_column_never_stands_for_two(from_frame):
    frame = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["X", "x", "y"])
    with pytest.raises(InputError, match="lack the column 'X'"):
        raw_matrix(from_frame(frame).schema, frame[["x"]])


def test_a_cell_is_read_alike_in_any_company(from_frame):
    days = pd.date_range("2020-01-01", periods=N).strftime("%d/%m/%Y")
    frame = pd.DataFrame({"sum": np.resize(["1.234", "7,5"], N), "day": days, "y": SHOP.y})
    schema = from_frame(frame).schema
    assert_array_equal(raw_matrix(schema, frame[:1]), raw_matrix(schema, frame)[:1])
    with pytest.raises(InputError, match="month first"):
        raw_matrix(schema, pd.DataFrame({"sum": 1, "day": ["01/02/2020", "01/13/2020"]}))


def test_pieces_may_not_disagree_on_the_order_of_day_and_month(read):
    days = pd.date_range("2020-01-01", periods=N).strftime("%m/%d/%Y")
    frame = pd.DataFrame({"day": RNG.permutation(days), "y": SHOP.y})
    with pytest.raises(InputError, match="disagree"):
        read("day\n13/02/2020\n14/02/2020\n01/02/2020\n", frame)
