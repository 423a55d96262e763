"""Labels and typed columns are taken as the user gave them."""

import datetime as dt
import gzip
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.api import inputs
from pipeline.core.settings.data import BundledData, Validation
from pipeline.data.dataset import load
from pipeline.errors import InputError
from pipeline.model.matrix import raw_matrix
from tests.data.conftest import read_rows

N = 120
Z, Y = np.random.default_rng(0).normal(size=(2, N)).round(3)
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")


def table(**columns):
    cycled = {
        k: v if len(v) == N else np.resize(np.array(v, object), N) for k, v in columns.items()
    }
    return pd.DataFrame({"z": Z, "y": Y} | cycled).infer_objects()


def column(data, name):
    return next(column for column in data.schema.columns if column.name == name)


@pytest.fixture
def from_csv(from_file, tmp_path):
    def build(frame, **settings):
        frame.to_csv(tmp_path / "a.csv", index=False)
        return from_file(tmp_path / "a.csv", "y", **settings)

    return build


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["00501", "02134", "10001"], ("00501", "02134", "10001")),
        (["1.1", "1.10", "2.0"], ("1.1", "1.10", "2.0")),
        (["EU", "NA", "APAC", None], ("APAC", "EU", "NA")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
        (["True", "False"], (False, True)),
        (["10", "9", "9", "9.0"], (9, 10)),
        (["Na", "K", "Mg"], ("K", "Mg", "Na")),
        (["Mr", "Mr", "Mr.", "Ms"], ("Mr", "Ms")),
        (["cat", "dog", "NA"], ("cat", "dog")),
        (["YES", "NO", "NA"], ("NO", "YES")),
        (["Y", "y", "Y", "N", "n", "N"], ("N", "Y")),
    ],
)
def test_a_text_file_keeps_its_labels(written, classes, from_csv):
    assert repr(from_csv(table(y=written), task="multiclass").schema.classes) == repr(classes)


@pytest.mark.parametrize("labels", [["1", "2", "None"], ["NA", "x", "X"]])
def test_declared_categories_are_all_classes(labels, from_frame):
    data = from_frame(table(y=labels).astype({"y": "category"}))
    assert (set(data.schema.classes), data.rows + len(data.test_y)) == (set(labels), N)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["Male", "male", "FEMALE", "female"], ("female", "male")),
        (["M"] * 9 + ["m"] + ["W"] * 10, ("m", "w")),
        (["00501", "02134", "10001"], ("10001", "2134", "501")),
        ([str(10**18 + 1), str(10**18 + 2), None], (str(10**18 + 1), str(10**18 + 2))),
    ],
)
def test_codes_are_categories(values, levels, from_csv):
    assert column(from_csv(table(x=values)), "x").levels == levels


@pytest.mark.parametrize("name", ["rigid", "lipid", "volcano", "turkey", "Reynolds number"])
def test_no_column_is_left_out_for_how_its_name_ends(name, from_frame):
    values = np.random.default_rng(0).permutation(N) * 3 + 100
    assert column(from_frame(table(**{name: values})), name).kind == "numeric"


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.to_timedelta([90, 3000], "min").tolist(), [1.5, 50]),
        ([dt.time(1, 30), dt.time(2, 0, 1, 800_000)], [1.5, 2.0005]),
        (["14.00.00", "09.30.00", "00.00.00"], [14, 9.5, 0]),
        ([dt.date(1970, 2, 1), dt.date(9999, 12, 31)], [31, 2932896]),
        ([Decimal("1.234"), Decimal("2.500")], [1.234, 2.5]),
    ],
    ids=["durations", "times", "dotted times", "the last date", "decimals"],
)
def test_times_and_dates_are_numbers(values, expected, form, from_frame, from_file, tmp_path):
    frame, path = table(x=values), tmp_path / f"a.{form}"
    if form == "xlsx":
        from openpyxl import Workbook

        book = Workbook()
        for row in [list(frame), *frame.to_numpy().tolist()]:
            book.active.append(row)
        book.save(path)
    elif form != "frame":
        getattr(frame, f"to_{form}")(path, index=False)
    data = from_frame(frame) if form == "frame" else from_file(path, "y")
    assert_allclose(np.unique(data.x[:, 1]), sorted(expected))


def test_a_hidden_sheet_is_read_only_if_named(from_file, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        table(old=Y).to_excel(book, sheet_name="draft", index=False)
        table(new=Y).to_excel(book, sheet_name="final", index=False)
        book.sheets["draft"].sheet_state = "hidden"
    assert "new" in from_file(tmp_path / "a.xlsx", "y").schema.inputs
    assert "old" in from_file(tmp_path / "a.xlsx", "y", sheet="draft").schema.inputs


def test_multiindex_columns(from_frame):
    x = pd.DataFrame({("size", "min"): Z, ("size", "max"): Z**2})
    _, frames = inputs.read(x, Y, None, None)
    assert_array_equal(raw_matrix(from_frame(frames["data"]).schema, x), x)


def test_a_named_index_is_an_input_only_on_request(from_frame):
    frame = table(key=Z**3).set_index("key")
    schema = from_frame(frame).schema
    assert schema.inputs == ("z",)
    assert_array_equal(raw_matrix(schema, inputs.frame(frame.to_numpy()))[:, 0], Z)
    assert_array_equal(raw_matrix(from_frame(frame, numeric="key").schema, frame)[:, 0], Z**3)


def test_files_that_cannot_be_read_get_advice_that_works(from_file, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("% a, comment\n@RELATION r\n@attribute y real\n@data\n" + "1,2\n" * 20)
    with pytest.raises(InputError, match="ARFF"):
        from_file(path, "-1")
    table(x=["東京、", "大阪"]).to_csv(path, index=False, encoding="shift_jis")
    with pytest.raises(InputError, match="shift_jis"):
        from_file(path, "y")
    assert "大阪" in column(from_file(path, "y", encoding="shift_jis"), "x").levels
    path.write_text(table().to_csv(index=False) + "0.5")
    with pytest.raises(InputError, match="line 122 has fewer"):
        from_file(path, "y")


def test_a_zip_holds_one_table(from_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", "")
        archive.writestr("a.csv", table().to_csv())
    assert from_file(tmp_path / "a.zip", "y").schema.inputs == ("z",)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", "")
    with pytest.raises(InputError, match="holds 2 files"):
        from_file(tmp_path / "a.zip", "y")


@pytest.mark.parametrize("rows", [0, 1000])
def test_a_huge_line_is_refused_before_it_is_held(rows, from_file, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1,2\n" * rows + b"1," * 25_000_000, 1))
    tracemalloc.start()
    with pytest.raises(InputError, match="line of over"):
        from_file(tmp_path / "a.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_folds_that_do_not_fit_in_memory_are_refused(from_frame):
    with pytest.raises(InputError, match="5 folds of 120 rows by 1 features"):
        from_frame(table()).split("none", "float32", free=4000)


def test_huge_targets_are_named(from_frame):
    with pytest.raises(InputError, match="too large to train on"):
        from_frame(table(y=Y * 1e100))


def test_pixels_are_told_from_measurements_and_none_is_left_out():
    digits, cancer = (
        load(BundledData(name=n), Validation(), 0) for n in ("digits", "breast_cancer")
    )
    assert (digits.largest_pixel, cancer.largest_pixel) == (16, 0)
    assert "Left out" in " ".join(digits.notes)
    assert "Left out" not in " ".join(digits.in_table_order().notes)


def test_a_sentinel_and_an_exact_sum_are_pointed_out(from_frame):
    assert not any("Warning" in note for note in from_frame(table(x=Z**2)).notes)
    marked = table(y=np.where(np.arange(N) % 7, Y, -200))
    assert "data.missing=[-200]" in " ".join(from_frame(marked).notes)
    assert "Warning" not in " ".join(from_frame(marked, missing="-200").notes)
    summed = table(a=Y, b=Z**2, y=Y + Z)
    assert "exact sum of multiples of z, a." in " ".join(from_frame(summed).notes)


def test_long_ids_stay_exact_beside_a_gap(from_frame, tmp_path):
    frame = table().assign(user=pd.array(np.resize([10**18 + 1, 10**18 + 2], N), "Int64"))
    schema, rows = from_frame(frame).schema, frame.head(3).copy()
    rows.loc[2, "user"] = None
    rows.to_csv(tmp_path / "a.csv")
    rows.to_parquet(tmp_path / "a.parquet")
    for name in "a.csv", "a.parquet":
        assert_array_equal(
            raw_matrix(schema, read_rows(tmp_path / name, schema))[:, 1], [0, 1, np.nan]
        )
