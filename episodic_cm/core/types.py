"""Type aliases that every layer uses."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Id: TypeAlias = int | str
PathLike: TypeAlias = str | os.PathLike[str]
