"""What the real CuPy offers. It imports with no driver, and is only ever inspected."""

import ast
import inspect
import re

import cupy

VERSION = cupy.__version__
NAMES = dict(vars(cupy))
ARRAY = cupy.ndarray
UFUNC = cupy.ufunc


def signature_of(function):
    """Return the parameters that a real function or method takes, or None if it does not say."""
    if isinstance(function, UFUNC):
        operands = ", ".join(f"x{i}" for i in range(function.nin))
        return _parse(f"{operands}, /, out=None, *, dtype=None, casting=None")
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        # Cython states the signature on the first line of the docstring, with C types before some names.
        stated = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", function.__doc__ or "", re.MULTILINE)
        return _parse(re.sub(r"\b\w+ (?=\w)", "", stated[1])) if stated else None


def _parse(parameters):
    tree = ast.parse(f"lambda {parameters}: None", mode="eval")
    return inspect.signature(eval(compile(tree, "<signature>", "eval"), dict(NAMES)))


def call_checker(name, function):
    """Return `check(args, kwargs)`, which raises TypeError unless the real function takes such a call."""
    signature = signature_of(function)
    accepted = set()

    def check(args, kwargs):
        form = (len(args), *kwargs)
        if form in accepted:
            return
        try:
            if signature is not None:
                signature.bind(*args, **kwargs)
            elif kwargs:
                raise TypeError("its keywords are unknown")
        except TypeError as error:
            raise TypeError(f"CuPy's {name} does not take this call: {error}") from None
        accepted.add(form)

    return check
