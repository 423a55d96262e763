"""The words of a text column."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from . import Array
from .cells import distinct

_BETWEEN = re.compile(
    r"[.']*[\s,;:!?()\[\]{}<>\"“”/\\|&+*=@#_–—-]+[.']*"
)  # 1.2 and don't stay whole


def split(text: str) -> set[str]:
    """The distinct words of a plain text."""
    return set(_BETWEEN.split(text)) - {""}


def indicators(series: pd.Series, words: Sequence[str], missing: Sequence[str]) -> Array:
    """[rows, words]: 1 where a cell has the word, and NaN where the cell is missing."""
    codes, texts = distinct(series, missing)
    places = {word: place for place, word in enumerate(words)}
    found = np.zeros((len(texts) + 1, len(words)), np.float16)
    found[-1] = np.nan
    for row, text in enumerate(texts):
        for word in split(text) & places.keys():
            found[row, places[word]] = 1
    return found[codes]
