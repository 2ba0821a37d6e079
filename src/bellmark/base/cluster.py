"""Reaching a Dask cluster."""

from typing import Any

from bellmark.base.errors import ModelError


def connect(address: str) -> Any:
    """A Dask client."""
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "A cluster needs Dask. In Bellmark's folder, run: pip install '.[cluster]'"
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"No Dask scheduler answers at {address}: {error}. Check the address."
        ) from error
