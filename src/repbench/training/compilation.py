"""Fuse the small operations between matrix products with torch.compile, where a job is long enough to gain by it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import torch

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A few minutes of an A100. A smaller job is unlikely to win back the time that compiling takes.
MIN_FLOPS = 2e16
_IS_COMPILING = ContextVar("is_compiling", default=False)
_compiled = cache(torch.compile)


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function to run through torch.compile inside `compiled`."""

    @wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (_compiled(function) if _IS_COMPILING.get() else function)(*args, **kwargs)

    return run


@contextmanager
def compiled(device: torch.device, flops: float) -> Iterator[None]:
    """Compile the `compilable` functions in this block, if it runs on a GPU and takes enough FLOPs."""
    token = _IS_COMPILING.set(device.type == "cuda" and flops >= MIN_FLOPS and _can_compile(device))
    try:
        yield
    finally:
        _IS_COMPILING.reset(token)


@cache
def _can_compile(device: torch.device) -> bool:
    try:
        _compiled(lambda numbers: numbers + 1)(torch.zeros(2, device=device))
    except Exception as error:  # Triton, Inductor and Dynamo each have errors of their own.
        cause = str(error).partition("\n")[0]
        log.warning("Warning: torch.compile fails here, so this job will be slower. It needs a C compiler. %s", cause)
        return False
    return True
