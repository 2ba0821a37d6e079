"""Find the best policy for a sequential decision problem, and know how good it is."""

import lazy_loader

from bellmark import _sources  # noqa: F401 - it notes the source before any of that is imported

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
