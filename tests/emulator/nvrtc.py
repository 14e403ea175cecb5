"""The compile gate: NVRTC turns kernels into machine code for a real architecture, with no driver."""

import re
from typing import NamedTuple

from cuda.bindings import nvrtc

from .errors import CompileException

ARCHITECTURES = ("75", "80", "90", "120")


class Resources(NamedTuple):
    registers: int
    spill_bytes: int
    """The larger of the bytes stored and the bytes loaded, in the kernel and the functions it calls."""
    stack_bytes: int
    static_shared_bytes: int


class Compiled(NamedTuple):
    kernels: dict[str, Resources]
    """By name expression."""
    log: str
    cubin: bytes


def compile_kernels(code, name_expressions, arch, options=()):
    """Compile as `cupy.RawModule` would on a device of compute capability `arch`.

    Raises CompileException, with the log, if NVRTC refuses the code.
    """
    options = (*options, *_appended_options(arch))
    program = _checked(nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], []))
    try:
        for name in name_expressions:
            _checked(nvrtc.nvrtcAddNameExpression(program, name.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0").decode()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileException(log or status.name, code, "kernel.cu", options)
        kernels = {
            name: _resources(log, _checked(nvrtc.nvrtcGetLoweredName(program, name.encode())).decode())
            for name in name_expressions
        }
        return Compiled(kernels, log, _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _appended_options(arch):
    as_cupy = ("-ftz=true", f"-arch=sm_{arch}", "--device-as-default-execution-space")
    # Where a driver is present NVRTC caches its results, and a cached one comes with no report from ptxas.
    uncached = ("--no-cache",) if nvrtc.nvrtcVersion()[1:] >= (12, 9) else ()
    return (*as_cupy, *uncached, "--ptxas-options=-v")


def _checked(returned):
    status, *values = returned
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC failed with {status.name}")
    return values[0] if values else None


def _fetch(program, get_size, get_bytes):
    buffer = bytearray(_checked(get_size(program)))
    _checked(get_bytes(program, buffer))
    return bytes(buffer)


def _resources(log, symbol):
    reports = log.split("Compiling entry function ")
    report = next(report for report in reports if report.startswith(f"'{symbol}'"))

    def largest(pattern):
        return max(map(int, re.findall(pattern, report)), default=0)

    return Resources(
        registers=int(re.search(r"Used (\d+) registers", report)[1]),
        spill_bytes=largest(r"(\d+) bytes spill"),
        stack_bytes=largest(r"(\d+) bytes (?:cumulative )?stack"),
        static_shared_bytes=largest(r"(\d+) bytes smem"),
    )
