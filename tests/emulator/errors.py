"""The exceptions of the emulator. Those that CuPy also has take its arguments and base classes."""


class KernelError(AssertionError):
    """A launch that would fail, or be undefined, on a GPU.

    It is no RuntimeError, so that code which recovers from CUDA's errors cannot swallow it.
    """


class CompileException(Exception):
    def __init__(self, msg, source="", name="", options=(), backend="nvrtc"):
        super().__init__(msg)
        self.source, self.name, self.options, self.backend = source, name, options, backend

    def get_message(self):
        return self.args[0]


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        names = {35: "cudaErrorInsufficientDriver", 100: "cudaErrorNoDevice", 101: "cudaErrorInvalidDevice"}
        super().__init__(names.get(status, f"CUDA error {status}"))
        self.status = status


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes).")
