"""Small operations on NumPy arrays."""

import numpy as np


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of a run of blocks begins, and where the last ends."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def freeze(*arrays: np.ndarray | None) -> None:
    for array in arrays:
        if array is not None:
            array.flags.writeable = False


def frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """A read-only view. Kernels compile once for each kind of array, so all get this kind."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def number_keys(keys: np.ndarray, dense: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without the sort where the keys are dense."""
    if not len(keys) or (keys.max() > 4 * len(keys) and not dense):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(int(keys.max()) + 1, np.bool_)
    seen[keys] = True
    if seen.all():
        return np.arange(len(seen)), keys.astype(np.int32)
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys]


def finite_size(values: np.ndarray) -> float:
    """The largest magnitude among the finite `values`; 0 if there are none."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0))


def mixed_bits(keys: np.ndarray) -> np.ndarray:
    """Spreads each key's bits over the whole word."""
    keys = (keys ^ (keys >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> 29)
