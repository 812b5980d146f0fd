"""The data itself: classes, episodes, and the immutable run that holds them."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Arrays of integers that each name a class, in one of four ways (docs/development.md).
LocalLabels: TypeAlias = Array  # 0..way-1, within one episode
OfferIndices: TypeAlias = Array  # into the class lists of some episodes, end to end
StoreNumbers: TypeAlias = Array  # a store's own, fixed while the run grows
Positions: TypeAlias = Array  # rows and columns of a run's matrix

Id: TypeAlias = int | str
PathLike: TypeAlias = str | os.PathLike[str]
