"""Predictions depend on a row's values alone, and writing them harms no file."""

import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pipeline
from pipeline.config.compose import compose
from pipeline.study.plan import make_plan

pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")
LINEAR = ["model=linear", "space.lam=0.1", "trials=1", "workers=1", "lam_path=false"]
N = 90


def random_table(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(size=N).round(3),
            "count": rng.integers(0, 50, N),
            "grade": rng.choice(["average", "good", "None", "1st"], N),
            "zip": rng.choice(["00501", "02134", "10001"], N),
            "gene": rng.choice(["AA", "Aa", "aa"], N),
            "flag": rng.random(N) < 0.4,
            "load": [f"{kg} kg" for kg in rng.integers(1, 99, N)],
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
        }
    )
    for name in "size", "grade", "day":
        frame[name] = frame[name].mask(rng.random(N) < 0.1)
    return frame.assign(y=(frame["count"] + 9 * (frame.gene == "Aa") + rng.normal(size=N)).round(2))


def saved(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "t.txt.gz", index=False, sep=";", decimal=",", encoding="utf-16")
    frame.to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False)
    return [folder / name for name in ("t.csv", "t.txt.gz", "t.parquet", "t.xlsx")]


def predicted(occam, *words):
    occam("predict", *words, "-o", path := occam.store.parent / "out.csv")
    return pd.read_csv(path, dtype="str", keep_default_na=False)["prediction"]


@pytest.mark.parametrize("seed", range(3))
def test_names_order_and_format_do_not_change_what_is_trained_on(seed, tmp_path):
    def encoded(path, target="y"):
        plan = make_plan(
            compose([*LINEAR, "data=table", f"data.path={path}", f"data.target={target}"])
        )
        return (
            plan.name[-8:],
            plan.split.every_row.train.x.tolist(),
            plan.split.every_row.test.x.tolist(),
        )

    frame, rng = random_table(seed), np.random.default_rng(seed)
    first, *others = map(encoded, saved(frame, tmp_path))
    assert all(other == first for other in others)
    renamed = frame[rng.permutation(frame.columns)].rename(columns=lambda name: f"é {name[::-1]}")
    assert all(encoded(path, "é y")[1:] == first[1:] for path in saved(renamed, tmp_path))


@pytest.mark.parametrize("seed", range(2))
def test_a_row_is_predicted_alike_alone_in_any_company_and_from_any_file(seed, occam, tmp_path):
    study = pipeline.sweep(random_table(seed), "y", settings=LINEAR, store=occam.store)
    rows, rng = random_table(seed + 10).drop(columns="y")[:12], np.random.default_rng(seed)
    rows.loc[3, "grade"], rows.loc[11, "grade"], rows.loc[4, "size"] = "new", "average", None
    expected = study.predict(rows)["prediction"]
    assert_allclose(study.module()(study.encode(rows)).detach(), expected)
    for chosen in [3], [4], [11], rng.permutation(12)[:5], rng.permutation(12):
        some = rows.loc[chosen, rng.permutation(rows.columns)]
        assert_allclose(study.predict(some)["prediction"], expected[chosen])
        for path in saved(some, tmp_path):
            assert_allclose(predicted(occam, path).astype(float), expected[chosen])


@pytest.mark.parametrize(
    "labels", [["01", "1", "TRUE"], ["1", "2"], [1.0, 2.5], [True, False], [7, "x"]], ids=str
)
def test_labels_come_back_as_they_went_in(labels, occam, tmp_path):
    x = np.linspace(0, 1, N, endpoint=False)
    frame = pd.DataFrame({"x": x, "y": [labels[int(v * len(labels))] for v in x]})
    words = [*LINEAR, "space.iterations=200", "space.lr=0.3", "data.task=multiclass"]
    study = pipeline.sweep(frame, "y", settings=words, store=occam.store)
    clear = frame.groupby(frame.y.map(repr)).nth(N // len(labels) // 2)
    found = study.predict(clear)["prediction"]
    assert (repr(found.tolist()), found.dtype) == (repr(clear.y.tolist()), frame.y.dtype)
    clear.to_csv(tmp_path / "rows.csv")
    assert predicted(occam, tmp_path / "rows.csv").tolist() == list(map(str, clear.y))


def test_outputs_spare_the_inputs_and_are_written_whole(occam, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "val.csv", "test.html", "new.csv"]):
        random_table(seed).to_csv(name, index=False)
    paths = ["data.path=train.csv", "data.val_path=val.csv", "data.test_path=test.html"]
    occam("sweep", *LINEAR, "data=table", "data.target=y", *paths)
    Path("link.csv").symlink_to("train.csv")
    Path("old.csv").write_text("good")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for words in [
        *(["predict", "new.csv", "-o", path] for path in before if path.stem != "old"),
        ["predict", "new.csv", "-o", occam.store / "mlflow.db"],
        ["export", "-o", "val.csv"],
        ["report", "-o", "test.html"],
    ]:
        code, _, err = occam.run(*words)
        assert (code, "would overwrite" in err) == (2, True)

    def full_disk(frame, path, **_):
        path.write_text("half") if isinstance(path, Path) else path.write("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full_disk)
    for words in ["predict", "new.csv"], ["export"]:
        assert occam.run(*words, "-o", "old.csv")[0] == 1
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_a_time_split_is_recorded_and_can_be_turned_off(tmp_path):
    random_table(0).dropna().sort_values("day").to_csv(path := tmp_path / "t.csv", index=False)
    words = [*LINEAR, "data=table", "data.target=y", f"data.path={path}"]
    for extra, time in ([], "day"), (["validation.time=null"], None):
        assert make_plan(compose([*words, *extra])).config["validation"]["time"] == time
