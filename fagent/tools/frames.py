"""Data frames and arrays as plain data. Their own text leaves out rows, columns and long cells.

No library is imported here: a value of its types can exist only once it has been loaded.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_data(value: Any) -> object:
    """A frame as a list of rows, an array as lists, or `NotImplemented` for any other value.

    >>> from array import array
    >>> plain_data(array("i", [1, 2]))
    [1, 2]
    """
    if _is(value, "pandas", "DataFrame"):
        return _pandas_rows(value)
    if _is(value, "pandas", "Series"):
        return _pandas_rows(value.to_frame()) if _has_labels(value) else _pandas_cells(value)
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        return _numpy_data(value)
    if _is(value, "polars", "LazyFrame"):
        return value.collect().to_dicts()
    # polars's frames and series; Arrow's tables; tensors, indexes and the standard arrays
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):
        if callable(getattr(type(value), method, None)):
            return getattr(value, method)()
    return NotImplemented


def _rows(names: Sequence[object], rows: Iterable[Sequence[object]]) -> object:
    if len(set(names)) < len(names):  # one dict for a row would lose a column
        return {"columns": list(names), "rows": list(rows)}
    return [dict(zip(names, row, strict=True)) for row in rows]


def _has_labels(value: Any) -> bool:
    """Whether a pandas index says more than the order of the rows."""
    index = value.index
    return index.name is not None or not index.equals(sys.modules["pandas"].RangeIndex(len(index)))


def _pandas_rows(frame: Any) -> object:
    if _has_labels(frame):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        return {"columns": list(frame.columns), "rows": []}
    columns = [_pandas_cells(column) for _, column in frame.items()]
    return _rows(list(frame.columns), zip(*columns, strict=True))


def _pandas_cells(series: Any) -> list[object]:
    cells = _numpy_data(series.to_numpy()) if series.dtype == "float32" else series.tolist()
    return [None if missing else cell for cell, missing in zip(cells, series.isna(), strict=True)]


def _numpy_data(array: Any) -> Any:
    if array.dtype.names and array.ndim == 1:
        return _rows(array.dtype.names, array.tolist())
    if array.dtype.kind in "Mm":  # `tolist` gives a time in nanoseconds as a bare number
        return array.astype(str).tolist()
    if array.dtype.kind == "f" and array.dtype.itemsize != 8:  # or 0.1 is 0.10000000149011612
        return array.astype(str).astype(float).tolist()
    return array.tolist()


def ends_of(value: Any, cells: int) -> tuple[object, object] | None:
    """The first and the last rows of a frame or array, with at least `cells` cells in each part.

    This is None unless the value has many more cells than that.
    """
    sliced_by_rows = ("pandas", "polars", "numpy")
    shape = getattr(value, "shape", ()) if type(value).__module__.startswith(sliced_by_rows) else ()
    if not shape or 0 in shape:
        return None
    rows = math.ceil(cells / math.prod(shape[1:]))
    if shape[0] < 4 * rows:
        return None
    if _is(value, "pandas", "Series") or _is(value, "pandas", "DataFrame"):
        last = value.iloc[-rows:]
        return value.iloc[:rows], last if _has_labels(value) else last.reset_index(drop=True)
    return value[:rows], value[-rows:]
