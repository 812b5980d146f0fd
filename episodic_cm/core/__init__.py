"""The data itself: classes, episodes, and the immutable run that holds them."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Id: TypeAlias = int | str
PathLike: TypeAlias = str | os.PathLike[str]
