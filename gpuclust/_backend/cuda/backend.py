class GpuUnavailableError(RuntimeError):
    pass


class CudaBackend:
    def __init__(self, i):
        raise GpuUnavailableError("no")
