"""Results as values that JSON can hold."""

import math
from typing import Any

import pandas as pd


def as_json(value: Any) -> Any:
    """Turn tables into lists of records, and NaN into None."""
    if isinstance(value, pd.DataFrame):
        return [as_json(record) for record in value.to_dict("records")]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
