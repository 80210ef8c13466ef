from gpuseq.backends.numpy import NumpyBackend


class CpuBackend(NumpyBackend):
    name = "cpu"
