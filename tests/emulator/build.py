"""Compiles the runtime and the kernels with g++, into a cache on disk that processes may share."""

import fcntl
import functools
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

from .errors import CompileException

_HERE = Path(__file__).parent
# Hidden visibility keeps two builds of one template from sharing its __shared__ variables.
_COMMON = shlex.split(
    "-std=c++17 -shared -fPIC -pipe -ffp-contract=off -fno-math-errno -fno-strict-aliasing "
    "-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector -fvisibility=hidden -Wno-psabi"
)
_RUNTIME = ["-O2"]
# -nostdlib keeps the sanitisers' own libraries out. -fwhole-program drops the other kernels and their shared
# variables, and the -fno-ipa flag stops g++ from deleting a shared variable that is never read or written.
_KERNEL = shlex.split(
    "-nostdlib -nostdinc -fwhole-program -fno-ipa-reference-addressable -fno-optimize-sibling-calls "
    "-gdwarf-4 -g1 -fno-asynchronous-unwind-tables -Werror=return-type -fmax-errors=5"
)
_CHECKED = [
    "-O1",
    "-fsanitize=thread,alignment,bounds,signed-integer-overflow,integer-divide-by-zero,shift-exponent",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
]
_UNCHECKED = ["-O2"]


def cache_folder():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuclust-emulator"


@functools.cache
def build_runtime():
    """Return the runtime library's path. GPUCLUST_PORTABLE_FIBERS=1 selects ucontext on x86-64 too."""
    portable = ["-DEMULATOR_PORTABLE_FIBERS"] if os.environ.get("GPUCLUST_PORTABLE_FIBERS") else []
    flags = [*_COMMON, *_RUNTIME, *portable]
    return _build('#include "launch.cpp"\n', flags, _HERE / "runtime", ["-lrt"])


def build_kernel(source, defines, checks):
    """Return the path of the library for one translated kernel."""
    flags = [*_COMMON, *_KERNEL, *(_CHECKED if checks else _UNCHECKED), *defines]
    libraries = [str(build_runtime()), "-lm", "-lgcc"]
    return _build('#include "emulated_cuda.h"\n' + source, flags, _HERE / "include", libraries)


@functools.cache
def _fingerprint(folder):
    """Everything outside the source text that decides what g++ makes of it."""
    compiler = subprocess.run(["g++", "-v"], capture_output=True, text=True, check=True).stderr
    files = sorted({*folder.iterdir(), _HERE / "include" / "runtime_calls.h"})
    return hashlib.sha256(repr([compiler, *(file.read_text() for file in files)]).encode()).hexdigest()


def _build(source, flags, include_folder, libraries):
    key = repr((source, flags, libraries, _fingerprint(include_folder)))
    library = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    # Whoever holds the lock compiles, and the others wait for the result; the rename publishes it whole.
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            partial = library.with_suffix(".partial")
            inputs = ["-I", include_folder, "-x", "c++", "-", "-x", "none", *libraries]
            result = subprocess.run(
                ["g++", *flags, *inputs, "-o", partial], input=source, capture_output=True, text=True
            )
            if result.returncode:
                raise CompileException(result.stderr, source, "kernel.cu", tuple(flags))
            partial.replace(library)
    return library
