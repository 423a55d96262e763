"""No split lets a row, its copy, its group or its future be seen on both sides."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pipeline.core.settings.data import Validation
from pipeline.errors import InputError


def rows(n=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "y": rng.normal(size=n)})


def sides(data, slot=0):
    """One raw column's values in each fold's training, validation and test rows."""
    values = data.x[:, slot]
    return [(values[t], values[v], data.test_x[:, slot]) for t, v in data.partitions()]


def assert_apart(data, slot=0):
    for train, val, test in sides(data, slot):
        assert len(val) > 0 and len(test) > 0
        assert not set(train) & set(val)
        assert not {*train, *val} & set(test)


@pytest.mark.parametrize("n", [10, 37, 200, 1001])
def test_each_repeat_validates_every_row_once(n, from_frame):
    data = from_frame(rows(n), validation=Validation(folds=4, repeats=2))
    assert len(data.test_y) == round(n / 5)
    held = np.array([val for _, val in data.partitions()])
    assert (held[:4].sum(axis=0) == 1).all() and (held[4:].sum(axis=0) == 1).all()
    assert np.ptp(held.sum(axis=1)) <= 1
    assert not np.array_equal(held[:4], held[4:])
    assert_apart(data)
    split = data.split("none", "float64")[0]
    blocks = {(y, b) for f in split.folds for y, b in zip(f.val.y, f.val_block, strict=True)}
    assert len(blocks) == data.rows
    assert (
        {block for _, block in blocks}
        == set(range(min(data.rows, 256)))
        == set(range(split.blocks))
    )


def test_classes_keep_their_shares_and_a_lone_row_is_trained_on(from_frame):
    data = from_frame(rows(201).assign(y=["a"] * 175 + ["b"] * 25 + ["c"]))
    assert np.bincount(data.test_y.astype(int)).tolist() == [35, 5]
    assert [(data.y[val] == 1).sum() for _, val in data.partitions()] == [4] * 5


@pytest.mark.parametrize("kind", ["kfold", "holdout", "loo"])
@pytest.mark.parametrize("columns", [["a", "y"], ["a", "b", "y"]])
def test_copies_stay_on_one_side(kind, columns, from_frame):
    frame = pd.concat([rows(60)[columns]] * 3).assign(id=range(180))
    assert_apart(from_frame(frame, validation=Validation(kind=kind)))


@pytest.mark.parametrize("redundant", [0, 6])
def test_rows_that_repeat_by_nature_are_split_freely(redundant, from_frame):
    frame = rows(600).assign(a=np.resize(list("pqr"), 600), b=np.resize(list("uv"), 600))
    data = from_frame(frame.assign(**{f"c{i}": frame.a for i in range(redundant)}))
    assert len(data.test_y) == 120
    for train, _ in data.partitions():
        assert len(np.unique(data.x[train], axis=0)) == 6


def test_groups_stay_on_one_side_even_through_copies(from_frame):
    frame = rows().assign(patient=np.arange(200) // 5, twin=np.arange(200) // 5 + 0.5)
    data = from_frame(frame, validation=Validation(group="Patient"))
    assert data.schema.inputs == ("a", "b", "twin")
    assert_apart(data, slot=2)
    moved = pd.concat([frame, frame.assign(patient=frame.patient + 100)])
    assert_apart(from_frame(moved, validation=Validation(group="patient")), slot=2)


@pytest.mark.parametrize("kind", ["kfold", "holdout"])
def test_time_ordered_folds_train_on_the_past(kind, from_frame):
    days = np.random.default_rng(0).permutation(200) // 2
    frame = rows().assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    data = from_frame(frame, validation=Validation(kind=kind, time="day"))
    assert len(data.test_y) == 40
    for train, val, test in sides(data, slot=2):
        assert train.max() < val.min() <= val.max() < test.min()
    assert len(train) + len(val) == 160


def test_test_rows_influence_nothing(houses, from_frame):
    def trained(data):
        split, encoders = data.split("robust", "float64", whole=True)
        return data.schema, encoders, [(f.train.x.tolist(), f.val.y.tolist()) for f in split.folds]

    first = from_frame(houses, "price")
    tested = houses["Größe"].isin(first.test_x[:, 0])
    changed = houses.copy()
    changed.loc[tested, ["price", "tilt", "city"]] = [1e6, np.nan, "Atlantis"]
    second = from_frame(changed, "price")
    assert trained(second) == trained(first)
    assert second.fingerprint != first.fingerprint
    own = [from_frame(houses[~tested], "price", test=f[tested]) for f in (houses, changed)]
    assert trained(own[0]) == trained(own[1])
    assert own[0].fingerprint != own[1].fingerprint


def test_the_seed_moves_the_split_and_not_the_fingerprint(from_frame):
    first, second = (from_frame(rows(), seed=seed) for seed in (0, 1))
    assert first.fingerprint == second.fingerprint
    assert set(first.test_y) != set(second.test_y)


def test_own_validation_and_test_rows_are_used_as_given(from_frame):
    train, val, test = rows(50), rows(20, 1), pd.concat([rows(10, 2), rows(50)[:3]])
    data = from_frame(train, val=val[["y", "b", "a"]], test=test)
    (fold,) = data.split("none", "float64")[0].folds
    for ours, theirs in ((fold.train, train), (fold.val, val), (fold.test, test[:10])):
        assert_array_equal(ours.y, theirs.y)
    assert_array_equal(data.test_y, test.y)
    assert "3 of your 13 test rows are copies" in " ".join(data.notes)
    with pytest.raises(InputError, match=r"data.val_path is one fixed holdout"):
        from_frame(train, val=val, validation=Validation(kind="kfold"))
    with pytest.raises(InputError, match=r"data.test_path: The rows lack the column 'y'"):
        from_frame(train, test=test[["a", "b"]])


def test_large_tables_get_a_holdout(from_frame):
    data = from_frame(rows(70_000))
    assert data.validation == "holdout"
    assert [val.sum() for _, val in data.partitions()] == [11_200]


def test_impossible_splits_are_refused(from_frame):
    many = from_frame(rows(400), validation=Validation(kind="loo"))
    assert many.split("none", "float64", folds=False, whole=True)[0].folds == ()
    with pytest.raises(InputError, match="validation=kfold"):
        many.split("none", "float64")
    with pytest.raises(InputError, match="at least 5 groups"):
        from_frame(rows().assign(site=np.arange(200) % 4), validation=Validation(group="site"))
    with pytest.raises(InputError, match="cannot both"):
        Validation(group="a", time="b")


@pytest.mark.parametrize("counter", [np.arange(300) + 2, 9000 - 10 * np.arange(300)])
def test_a_row_counter_does_not_hide_copies(counter, from_frame):
    frame = pd.concat([rows(60)] * 5).sample(frac=1, random_state=0).assign(line=counter)
    assert_apart(from_frame(frame))


def test_one_large_block_of_equal_rows_is_split_freely(from_frame):
    frame = rows(1000)
    frame.loc[:399, ["a", "b"]] = 0.0
    data = from_frame(frame)
    assert len(data.test_y) == 200
    for part in sides(data)[0]:
        assert (part == 0).mean() == pytest.approx(0.4, abs=0.1)


DATED = rows().assign(day=pd.date_range("2024-01-01", periods=200))
AUTO = Validation(time="auto")


@pytest.mark.parametrize(
    "frame",
    [
        DATED,
        DATED[::-1],
        DATED.set_index("day"),
        DATED.assign(day=DATED.day.dt.strftime("%d/%m/%Y")),
        DATED.assign(day=DATED.day.mask(DATED.index == 7)),
        DATED.iloc[[1, 0, *range(2, 200)]],
    ],
    ids=["rising", "falling", "index", "text", "a gap", "a late row"],
)
def test_rows_in_date_order_are_split_by_time(frame, from_frame):
    data = from_frame(frame, validation=AUTO)
    assert (data.settings.time, data.units.ordered) == ("day", True)
    assert set(data.test_y) == set(DATED.y[160:])
    assert from_frame(frame, validation=data.settings).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("frame", "validation"),
    [
        (DATED.sample(frac=1, random_state=0), AUTO),
        (DATED.assign(day=DATED.day[0] + pd.to_timedelta(DATED.index // 50, "D")), AUTO),
        (DATED, Validation(time=None)),
        (DATED, Validation(time="auto", repeats=2)),
        (DATED, Validation(time="auto", kind="loo")),
        (DATED, Validation(time="auto", group="a")),
    ],
)
def test_other_rows_and_other_settings_are_not(frame, validation, from_frame):
    data = from_frame(frame, validation=validation)
    assert (data.settings.time, data.units.ordered) == (None, False)


def test_a_time_split_stays_ordered_beside_given_rows(from_frame):
    for given in {"val": DATED[150:]}, {"test": DATED[150:]}:
        assert from_frame(DATED[:150], validation=AUTO, **given).units.ordered


def test_test_rows_that_copy_training_rows_are_marked(from_frame):
    assert from_frame(rows(), test=rows(9, 1)).test_is_new is None
    test = pd.concat([rows(2, 1), rows()[:3]])
    assert from_frame(rows(), test=test).test_is_new.tolist() == [True] * 2 + [False] * 3
