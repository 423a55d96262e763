"""Real tables, each cut into training and test rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

PUBLIC = Path(__file__).absolute().parents[2] / "shared" / "data"
FILES = {  # file, target, columns that no model should use
    "wine_quality": ("winequality/winequality-red.csv", "quality", []),
    "titanic": ("titanic/titanic.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "california": ("california_original/california_housing.csv", "medianHouseValue", []),
    "auto_mpg": ("auto_mpg/mpg.csv", "mpg", ["name"]),
    "penguins": ("penguins/penguins.csv", "species", []),
}
CLASSES = ("titanic", "breast_cancer", "digits", "penguins")


@dataclass(frozen=True)
class Problem:
    train: pd.DataFrame  # the target is the column `y`
    test: pd.DataFrame
    classes: bool


def problem(name: str, split: int, public: Path = PUBLIC) -> Problem:
    """Concrete and yacht have standard splits. The others hold out a random fifth."""
    if name in ("concrete", "yacht"):
        folder = public / f"uci_{name}"
        values = np.loadtxt(folder / "data.txt")
        frame = pd.DataFrame(values[:, :-1]).add_prefix("x").assign(y=values[:, -1])
        test = np.loadtxt(folder / f"index_test_{split}.txt", dtype=int)
    else:
        frame = _table(name, public)
        test = np.random.default_rng(split).permutation(len(frame))[: len(frame) // 5]
    parts = frame.drop(index=test), frame.loc[test]
    return Problem(*(part.reset_index(drop=True) for part in parts), name in CLASSES)


def _table(name: str, public: Path) -> pd.DataFrame:
    if name not in FILES:
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{name}")(as_frame=True)
        return bunch.data.assign(y=bunch.target)
    file, target, unused = FILES[name]
    frame = pd.read_csv(public / file, sep=None, engine="python", na_values="?")
    return frame.drop(columns=unused).rename(columns={target: "y"})
