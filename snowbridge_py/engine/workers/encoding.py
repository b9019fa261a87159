"""Runs a target's encoder over one write, inside a worker."""

import pickle
from functools import lru_cache
from typing import Any

from snowbridge_py.engine.workers import frames
from snowbridge_py.plugin import Encoder, Messages, RetryLaterError
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.progress import BEATS, NO_STEP, STEP, progress


def encode(request: frames.Encode) -> frames.Reply:
    times = request.read_ns, request.created_ns, None
    messages = Messages(request.lines, request.sizes, *times, request.extras, request.format)
    progress.cells[STEP] = 0
    progress.cells[BEATS] += 1
    encoder = None
    try:
        encoder = _built(request.recipe)
        return frames.EncoderResult(encoder.encode(messages))
    except RetryLaterError as error:
        return frames.ServiceDown(str(error))
    except Exception as error:
        if encoder is None:
            return frames.CannotStart(describe_safely(error))
        return frames.BatchBroke(describe_safely(error))
    finally:
        progress.cells[STEP] = NO_STEP


@lru_cache(maxsize=8)
def _built(recipe: bytes) -> Encoder[Any]:
    encoder_class, arguments, _ = pickle.loads(recipe)
    encoder: Encoder[Any] = encoder_class(*arguments)
    return encoder
