"""The libjq inside the `jq` wheel, called directly: its Python API has no host functions and cannot stop a program."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import cffi


def unusable(fault: str) -> str:
    return f"the installed jq package cannot be used, since {fault}; install the wheel of jq 1.13"


_ffi = cffi.FFI()
# Every function here consumes the jv values that it is given, except jv_get_kind and jv_string_value.
_DECLARATIONS = """
    typedef struct { unsigned char kind_flags, pad; unsigned short offset; int size; void *payload; } jv;
    jv jv_invalid(void);
    jv jv_copy(jv);
    void jv_free(jv);
    int jv_get_kind(jv);
    int jv_equal(jv, jv);
    int jv_invalid_has_msg(jv);
    jv jv_invalid_get_msg(jv);
    jv jv_parse_sized(const char *, int);
    jv jv_dump_string(jv, int);
    const char *jv_string_value(jv);
    void *jq_init(void);
    int jq_compile(void *, const char *);
    void jq_start(void *, jv, int);
    jv jq_next(void *);
    void jq_halt(void *, jv, jv);
    void jq_set_error_cb(void *, void (*)(void *, jv), void *);
    void jq_set_debug_cb(void *, void (*)(void *, jv), void *);
    void jq_set_input_cb(void *, jv (*)(void *, void *), void *);
"""
_ffi.cdef(_DECLARATIONS)
_spec = find_spec("jq")
if _spec is None:
    raise ImportError("the jq package is not installed")
try:
    _lib: Any = _ffi.dlopen(_spec.origin)
except OSError:
    raise ImportError(unusable("it is not a shared library")) from None

_INVALID = 0


def missing_functions() -> list[str]:
    return [name for name in re.findall(r"\b(j[qv]_\w+)\(", _DECLARATIONS) if not hasattr(_lib, name)]


class CompileError(Exception):
    """Its argument is the list of libjq's messages, each as JSON."""


class RunError(Exception):
    """Its argument is the error's value, as JSON."""


class NotFiniteError(Exception):
    pass


class Program:
    """All values cross as JSON. In the program, `debug | input` sends its input to `host` and gives the answer."""

    def __init__(self, source: str, host: Callable[[bytes], bytes]) -> None:
        self._state = _lib.jq_init()
        self._request = b"null"
        messages: list[bytes] = []
        # Kept here, since libjq holds only their addresses.
        self._callbacks = [
            _ffi.callback("void(void *, jv)", lambda _, message: messages.append(_dump(message))),
            _ffi.callback("void(void *, jv)", lambda _, request: setattr(self, "_request", _dump(request))),
            _ffi.callback("jv(void *, void *)", lambda *_: _parse(host(self._request))),
        ]
        setters = (_lib.jq_set_error_cb, _lib.jq_set_debug_cb, _lib.jq_set_input_cb)
        for setter, callback in zip(setters, self._callbacks, strict=True):
            setter(self._state, callback, _ffi.NULL)
        if not _lib.jq_compile(self._state, source.encode()):
            raise CompileError(messages)

    def start(self, json: bytes) -> None:
        _lib.jq_start(self._state, _parse(json), 0)

    def next_output(self) -> bytes | None:
        """None if there are no more, or the program was halted. Raises RunError or NotFiniteError."""
        value = _lib.jq_next(self._state)
        if _lib.jv_get_kind(value) == _INVALID:
            if _lib.jv_invalid_has_msg(_lib.jv_copy(value)):
                raise RunError(_dump(_lib.jv_invalid_get_msg(value)))
            _lib.jv_free(value)
            return None
        json = _dump(_lib.jv_copy(value))
        # libjq writes NaN as null and infinity as the largest float. Then the text does not read back as the value.
        if b"null" not in json and b"1.7976931348623157e+308" not in json:
            _lib.jv_free(value)
        elif not _lib.jv_equal(value, _parse(json)):
            raise NotFiniteError
        return json

    def halt(self) -> None:
        """From another thread, at most once for each start. It only sets a flag that the interpreter polls."""
        _lib.jq_halt(self._state, _lib.jv_invalid(), _lib.jv_invalid())


def _parse(json: bytes) -> Any:
    return _lib.jv_parse_sized(json, len(json))


def _dump(value: Any) -> bytes:
    text = _lib.jv_dump_string(value, 0)
    json = _ffi.string(_lib.jv_string_value(text))  # JSON text holds no NUL
    _lib.jv_free(text)
    assert isinstance(json, bytes)
    return json
