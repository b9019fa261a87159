"""The optional Rust extension. Use `native` only if `IS_ACCELERATED`."""

import os
from importlib.util import find_spec

_IS_BUILT = find_spec(f"{__package__}._native") is not None
IS_ACCELERATED = _IS_BUILT and os.environ.get("SNOWBRIDGE_PY_ACCELERATOR") != "off"
ACCELERATOR = "on" if IS_ACCELERATED else "off" if _IS_BUILT else "not built"

if IS_ACCELERATED:
    from snowbridge_py.support import _native as native
else:
    native = None  # type: ignore[assignment]

__all__ = ["ACCELERATOR", "IS_ACCELERATED", "native"]
