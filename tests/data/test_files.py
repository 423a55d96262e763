"""A table gives the same data however it was saved, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pipeline.data import files
from pipeline.errors import InputError
from pipeline.model.matrix import raw_matrix
from tests.data.conftest import read_rows


def csv(**options):
    return lambda frame, path: frame.to_csv(path, **{"index": False} | options)


def edited(change):
    def save(frame, path):
        path.write_text(change(frame.to_csv(index=False)), encoding="utf-8", newline="")

    return save


def respelt(column, spell, **options):
    return lambda frame, path: csv(**options)(
        frame.assign(**{column: frame[column].map(spell)}), path
    )


def aligned(frame, path):
    quoted = frame.assign(city='"' + frame.city + '"')
    path.write_text(quoted.to_string(index=False), encoding="utf-8")


def workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["price", "in thousands"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="rows", index=False, startrow=2, startcol=1)
        book.sheets["rows"]["A1"] = "Sales report"


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "plain.csv": csv(),
    "index.csv": csv(index=True),
    "tabs.tsv": csv(sep="\t"),
    "pipes.txt": csv(sep="|", na_rep="?"),
    "windows.csv": csv(sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"),
    "bom.csv": csv(encoding="utf-8-sig", quoting=1, na_rep="NA"),
    "unicode.txt": csv(sep="\t", encoding="utf-16"),
    "quoted-commas.csv": csv(decimal=","),
    "day-first.csv": csv(date_format="%d/%m/%Y"),
    "month-first.csv": csv(date_format="%m/%d/%y"),
    "month-name.csv": csv(date_format="%d %b %Y"),
    "packed.csv.gz": csv(),
    "packed.csv.bz2": csv(),
    "packed.csv.xz": csv(),
    "packed.zip": csv(),
    "aligned.txt": aligned,
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index("listed").to_parquet(path),
    "book.xlsx": workbook,
    "reversed.csv": lambda frame, path: csv()(frame.iloc[:, ::-1], path),
    "capitals.csv": edited(str.upper),
    "title.csv": edited(lambda text: "Price report, 2024\n\n" + text),
    "two-headers.csv": edited(lambda text: "Site,,,Sale,,\n" + text),
    "units.csv": edited(lambda text: text.replace("\n", "\nm2,deg,,,,$\n", 1)),
    "total.csv": edited(lambda text: text + ",,,,,\n,,Total,,,4000\n\n"),
    "spaces.csv": edited(lambda text: text.replace(",", " , ")),
    "trailing.csv": edited(lambda text: text.replace("\n", ",\r")),
    "dollars.csv": respelt("Größe", "${:,.2f}".format),
    "german.csv": respelt("Größe", german, sep=";", decimal=","),
    "brackets.csv": respelt("tilt", lambda value: f"({-value})" if value < 0 else value),
    "yes-no.csv": respelt("sold", {True: "Yes", False: "no"}),
}


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.parametrize("name", SAVED)
def test_the_way_of_saving_changes_nothing(name, houses, from_frame, from_file, tmp_path):
    clean, path = from_frame(houses, "price"), tmp_path / name
    SAVED[name](houses, path)
    read = from_file(path)
    assert read.fingerprint == clean.fingerprint
    ours, theirs = (d.split("robust", "float64")[0].folds[0] for d in (read, clean))
    assert_array_equal(ours.train.x, theirs.train.x)
    assert_array_equal(ours.test.y, theirs.test.y)
    if name not in ("units.csv", "total.csv"):  # in a file to predict for, those are rows
        rows = read_rows(path, clean.schema)
        assert_array_equal(raw_matrix(clean.schema, rows), raw_matrix(clean.schema, houses))


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.parametrize(
    "name", [name for name in SAVED if not re.search("-first|units|total", name)]
)
def test_one_row_is_read_for_prediction(name, houses, from_frame, tmp_path):
    schema, row = from_frame(houses, "price").schema, houses.iloc[[1]]
    SAVED[name](row, tmp_path / name)
    assert_array_equal(
        raw_matrix(schema, read_rows(tmp_path / name, schema)), raw_matrix(schema, row)
    )


@pytest.mark.parametrize(
    "options", [{}, {"sep": " ", "decimal": ","}, {"sep": ";", "decimal": ","}]
)
def test_a_file_without_a_header_keeps_its_first_row(options, from_file, tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 3))
    pd.DataFrame(values).to_csv(tmp_path / "a.txt", header=False, index=False, **options)
    data = from_file(tmp_path / "a.txt", "0", test_path=str(tmp_path / "a.txt"))
    assert_array_equal(data.x, values[:, 1:])
    assert_array_equal(data.y, values[:, 0])
    for text in ("9,1.5,2\n", "1.5,2\n", "1.5 2"):
        (tmp_path / "b.txt").write_text(text)
        assert raw_matrix(data.schema, read_rows(tmp_path / "b.txt", data.schema)).tolist() == [
            [1.5, 2]
        ]


@pytest.mark.parametrize("header", [True, False])
def test_a_header_is_told_from_data_that_is_all_text(header, from_file, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abc"), (50, 3)), columns=["cap", "gill", "kind"])
    frame.to_csv(tmp_path / "a.csv", header=header, index=False)
    data = from_file(tmp_path / "a.csv", "-1")
    assert data.rows + len(data.test_y) == 50


def test_numbers_may_name_columns(from_file, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=[400, 450, 500, "fat"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame[[500, 400, 450]].to_csv(tmp_path / "b.csv", index=False)
    schema = from_file(tmp_path / "a.csv", "fat").schema
    assert_array_equal(raw_matrix(schema, read_rows(tmp_path / "b.csv", schema)), frame.iloc[:, :3])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n0.5\n", [0.5]),
        ("0.5\n-1\n", [0.5, -1]),
        ("X\n1,5\n2,25\n", [1.5, 2.25]),
        ('x\n1\n\n""\nNA\n2\n\n', [1, np.nan, np.nan, np.nan, 2]),
        ("x,y\n1,2\nNA,NA\n,\n3,\n", [1, np.nan, np.nan, 3]),
        ("x\nNA\n1\n", [np.nan, 1]),
    ],
)
def test_each_row_of_one_input_is_kept(text, expected, from_frame, tmp_path):
    schema = from_frame(pd.DataFrame({"x": np.linspace(0, 1, 20), "y": range(20)})).schema
    (tmp_path / "a.csv").write_text(text)
    assert_array_equal(raw_matrix(schema, read_rows(tmp_path / "a.csv", schema))[:, 0], expected)


def test_prediction_follows_the_training_file_where_a_row_is_ambiguous(houses, from_file, tmp_path):
    options = {"sep": ":", "decimal": ",", "date_format": "%d/%m/%Y", "encoding": "cp1250"}
    csv(**options)(houses.replace("São Paulo", "Łódź"), tmp_path / "a.csv")
    schema = from_file(tmp_path / "a.csv", separator=":", encoding="cp1250").schema
    meant = {"Größe": 1234, "tilt": 1.234, "city": "Łódź", "sold": 1, "listed": "2022-02-01"}
    for encoding in ("cp1250", "utf-8"):
        text = "Größe:tilt:city:sold:listed\n1.234:1,234:Łódź:true:01/02/2022\n"
        (tmp_path / "b.csv").write_text(text, encoding=encoding)
        read = raw_matrix(schema, read_rows(tmp_path / "b.csv", schema))
        assert_array_equal(read, raw_matrix(schema, pd.DataFrame([meant])))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no table"),
        (b"x,price\n", "no rows"),
        (b"x,price\n1,2\n3,4\n", "Too few rows: 2"),
        (b"x,prize\n1,2\n", "Did you mean 'prize'"),
        (b"x,price\n" + b"1,2\n" * 9 + b"1,5,2\n", "line 11 has 3 fields"),
        (b"x,price\n" + b"1,2\n" * 400 + b"1,5,2\n", "line 402"),
        (b"x z price\n" + b"1 2 3\n" * 9 + b"1   3\n", "line 11 has fewer"),
        (b"x\tprice\n" + b"1,234\t2\n5,678\t3\n" * 9, "data.decimal"),
        (b"x;z;price\n" + b"1,5;2.5;3.750\n" * 12, "data.decimal"),
        (b"x,price\n" + b"01/02/2024,2\n03/02/2024,3\n" * 9, "data.day_first"),
        (b"x,price\n" + b"1,2\n3,4\n" * 9 + b"inf,3\n", "row 19, holds 'inf'"),
        (b"x,price\n" + b"1,2\n3,4\n" * 9 + b"about 3,3\n", "row 19, holds 'about 3'"),
        (b"x,price\n" + b"1,cat\n3,Cat\n" * 9, "only one class"),
        (b"x,price\n\x81\x8d,1\n", "data.encoding"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "not a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(content, cause, from_file, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        from_file(tmp_path / "a.csv")


def test_missing_damaged_and_oversized_files(houses, from_file, tmp_path, monkeypatch):
    path = tmp_path / "houses.csv.gz"
    csv()(houses, path)
    with pytest.raises(InputError, match=r"does not exist. Did you mean 'houses.csv.gz'"):
        from_file(tmp_path / "house.csv.gz")
    monkeypatch.setattr(files, "MAX_ROWS", 79)
    with pytest.raises(InputError, match="limit of 79 rows"):
        from_file(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="Cannot read"):
        from_file(path)


@pytest.mark.parametrize(
    ("file", "target", "task", "rows", "inputs"),
    [
        ("auto_mpg/mpg.csv", "mpg", "regression", 398, 7),
        (
            "california_original/california_housing.csv",
            "median house value",
            "regression",
            20640,
            8,
        ),
        ("caltech_hw6/out.dta", "-1", "binary", 250, 2),
        ("esl_prostate/prostate.data", "lpsa", "regression", 97, 9),
        ("nist_strd/Longley.dat", "y", "regression", 16, 6),
        ("penguins/penguins.csv", "species", "multiclass", 344, 7),
        ("penguins/penguins_raw.csv", "species", "multiclass", 344, 13),
        ("titanic/titanic.csv", "survived", "binary", 891, 7),
        ("uci_concrete/data.txt", "8", "regression", 1030, 8),
        ("uci_yacht/data.txt", "-1", "regression", 308, 6),
        ("winequality/winequality-red.csv", "quality", "regression", 1599, 11),
    ],
)
def test_published_tables(file, target, task, rows, inputs, shared_data, from_file):
    data = from_file(shared_data / file, target)
    assert (data.task, data.rows + len(data.test_y), len(data.schema.inputs)) == (
        task,
        rows,
        inputs,
    )
    assert not any("Warning" in note for note in data.notes)
    assert len(raw_matrix(data.schema, read_rows(shared_data / file, data.schema))) == rows


def test_the_target_name_elsewhere_does_not_move_the_header(houses, from_file, tmp_path):
    frame = houses.rename(columns={"price": "y"}).assign(sold=houses.sold.map({1: "Y", 0: "N"}.get))
    frame.to_csv(tmp_path / "a.csv")
    data = from_file(tmp_path / "a.csv", "y")
    assert data.rows + len(data.test_y) == len(houses)
    houses.rename(columns={"price": "unit price"}).to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match="Did you mean 'unit price'"):
        from_file(tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("top", "row", "end", "target", "inputs"),
    [
        ("# a b y\n", "{a} {b} {y}", "", "y", ("a", "b")),
        ('"a" "b" "y"\n', '"{i}" {a} {b} {y}', "", "-1", ("a", "b")),
        ("body mass   bill   y\n", "{a:9}  {b:9}  {y:9}", "", "y", ("body mass", "bill")),
        ("", '{a}   {b}   {y}\t"ford pinto {i}"', "", "2", ("0", "1")),
        ("My results\n\n", "{a} {b} {y}", "", "-1", ("0", "1")),
        ("Report,2024,\na,b,y\n", "{a},{b},{y}", "(30 rows affected)\n", "-1", ("a", "b")),
        ("land,2019,2020,2021\n", "c{i},{a},{b},{y}", "", "-1", ("2019", "2020")),
        ("land,1990,2020,2021\n", "c{i},{a},{b},{y}", "", "2021", ("1990", "2020")),
        (",0,1,2\n", "{i},{a},{b},{y}", "", "2", ("0", "1")),
        ("a,a,y\n", "{a},{b},{y},", "\x1a", "y", ("a", "a.1")),
    ],
)
def test_the_table_is_found_in_the_file(top, row, end, target, inputs, from_file, tmp_path):
    values, path = np.random.default_rng(0).normal(size=(30, 3)).round(4), tmp_path / "a.txt"
    lines = [row.format(i=i, a=a, b=b, y=y) + "\n" for i, (a, b, y) in enumerate(values)]
    path.write_text(top + "".join(lines) + end)
    data = from_file(path, target, test_path=str(path))
    assert data.schema.inputs == inputs
    assert_array_equal(np.column_stack([data.x, data.y]), values)
    assert_array_equal(data.test_x, data.x)


def test_a_first_row_is_not_mistaken_for_units_or_thousands(from_file, tmp_path):
    pd.DataFrame({"x": np.linspace(0, 1, 20), "price": range(20)}).to_csv(tmp_path / "a.csv")
    schema, path = from_file(tmp_path / "a.csv").schema, tmp_path / "b.csv"
    path.write_text("x;price\nunknown;none\n1,234;2\n")
    assert_array_equal(raw_matrix(schema, read_rows(path, schema))[:, 0], [np.nan, 1.234])
    path.write_text("x\nsmall\n1\n2\n")
    with pytest.raises(InputError, match="holds 'small'"):
        raw_matrix(schema, read_rows(path, schema))
