"""The soft edit distance on one CPU thread, forward plus backward: `python -m benchmarks.soft`.

The soft-DTW peers join in where they are installed (`pip install tslearn pysdtw`). Each is given the
cost matrices ready-made, as gpuseq is.
"""

from functools import partial
from importlib.util import find_spec
from unittest import mock

import numba
import torch

from benchmarks.common import best_seconds, hardware, markdown
from gpuseq.torch import soft_edit_distance
from gpuseq.torch.soft import cuda, ops
from tests.soft_reference import scalar_loop

SHAPES = [(16, 30), (64, 30), (256, 30), (256, 33), (4096, 30), (8, 200), (256, 200), (1, 1000)]
GPU_SHAPES = [(65_536, 32), (8192, 128), (4096, 200), (512, 512), (128, 1024), (1, 3000)]
GAMMA = 0.1


def differentiate(distance, cost):
    return torch.autograd.grad(distance(cost).sum(), cost)


def contenders():
    """By name, a function that finds distances and gradients for a batch of cost matrices."""
    found = {
        "gpuseq": partial(differentiate, partial(soft_edit_distance, gamma=GAMMA)),
        "scalar loop": lambda cost: [scalar_loop(pair, GAMMA) for pair in cost.detach().numpy()],
    }
    if find_spec("tslearn"):
        from tslearn.metrics.soft_dtw_loss_pytorch import _SoftDTWLossPyTorch

        found["tslearn"] = partial(differentiate, lambda cost: _SoftDTWLossPyTorch.apply(cost, GAMMA))
    if find_spec("pysdtw"):
        from pysdtw.sdtw_cpu import SoftDTWcpu

        def pysdtw(cost):
            return SoftDTWcpu.apply(cost, torch.tensor([cost.shape[1:]] * len(cost)), GAMMA, 0.0)

        found["pysdtw"] = partial(differentiate, pysdtw)
    return found


def on_gpu(quick):
    """This file's part of `benchmarks.gpu`: parity with the CPU kernels, then speed."""
    # Under the emulator, CPU tensors play the part of CUDA tensors.
    device, rows = "cuda" if cuda.runtime.cupy().__name__ == "cupy" else "cpu", []
    if device == "cuda" and not torch.cuda.is_available():
        return [{"case": "soft distance: left out, as this build of torch has no CUDA"}]
    distance, chance = partial(soft_edit_distance, gamma=GAMMA), torch.Generator(device).manual_seed(0)
    for batch, length in [(5, 9), (1, 130)] if quick else GPU_SHAPES:
        cost = torch.rand(batch, length, length, device=device, generator=chance, requires_grad=True)

        def run(cost=cost):
            with mock.patch.object(ops, "implementation_for", return_value=cuda):
                (gradient,) = differentiate(distance, cost)
            if cost.is_cuda:
                torch.cuda.synchronize()
            return gradient

        error = (run()[-8:].cpu() - differentiate(distance, cost[-8:].cpu())[0]).abs().max().item()
        case = f"soft distance, forward and backward, {batch:,} x {length:,} x {length:,}"
        if not error < 1e-3:
            raise AssertionError(f"{case}: the gradient differs from the CPU's by {error:g}")
        seconds = best_seconds(run, 0, 1) if quick else best_seconds(run)
        rows.append(
            {"case": case, "seconds": seconds, "G cells/s": cost.numel() / seconds / 1e9, "error": error}
        )
    return rows


def main():
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    torch.manual_seed(0)
    runs, rows = contenders(), []
    for run in runs.values():
        run(torch.rand(2, 3, 3, requires_grad=True))
    for batch, length in SHAPES:
        cost = torch.rand(batch, length, length, requires_grad=True)
        ours, *others = (cost.numel() / best_seconds(partial(run, cost), 0.3, 3) for run in runs.values())
        against = (f"{speed / 1e6:.0f} ({ours / speed:.0f}x)" for speed in others)
        rows.append([f"{batch:,}", f"{length:,}", f"{ours / 1e6:,.0f}", *against])
    print(f"M cells/s, with gpuseq's lead in brackets; {hardware()}\n")
    print(markdown(["batch", "length", *runs], rows))


if __name__ == "__main__":
    main()
