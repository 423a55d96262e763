"""The delivered model, from raw rows to predictions and decisions.

This package is copied whole into every saved model, under another name. So its imports are
relative, and it needs only numpy and pandas.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `occam --help` imports the errors, and should not wait for numpy
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any

Weights = dict[str, Array]  # a trial's trained parameters, each with a leading axis of folds
