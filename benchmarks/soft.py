"""The soft edit distance on one CPU thread, forward plus backward: `python -m benchmarks.soft`.

The soft-DTW peers join in where they are installed (`pip install tslearn pysdtw`). Each is given the
cost matrices ready-made, as gpuseq is.
"""

from functools import partial
from importlib.util import find_spec
from unittest import mock

import numba
import numpy as np
import torch

import gpuseq
from benchmarks.common import best_seconds, hardware, markdown, real
from gpuseq.torch import Collate, SoftEditDistance, soft_edit_distance
from gpuseq.torch.soft import cpu, cuda, fused, ops
from tests.soft_reference import scalar_loop

SHAPES = [(16, 30), (64, 30), (256, 30), (256, 33), (4096, 30), (8, 200), (256, 200), (1, 1000)]
GPU_SHAPES = [(65_536, 32), (8192, 128), (4096, 200), (512, 512), (128, 1024), (1, 3000)]
GAMMA = 0.1
REAL, BATCH, WIDTH = ("TMS", "MathOverflow", "retail"), 192, 64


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


def module_cases(X):
    """By name, a function from a device to the distances of all pairs of `X` and what they learn."""
    collate = Collate(X)
    batch, weights = collate(X), collate.weights(gpuseq.idf(X))
    table = torch.randn(batch.item_count, WIDTH, generator=torch.Generator().manual_seed(0))

    def of_sets(device, **timing):
        soft = SoftEditDistance(item_weights=weights, learn_weights=True, **timing).to(device)
        return partial(soft.cdist, batch.to(device)), soft.log_weights

    def of_vectors(device):
        vectors = batch.to(device).pool(table.to(device)).requires_grad_()
        return partial(SoftEditDistance(cost="cosine").cdist, vectors), vectors

    return {"sets": of_sets, "timed sets": partial(of_sets, time_cost=0.05, window=5), "vectors": of_vectors}


def gradient_of(distances, leaf, kernels):
    """Forward and backward with these fused kernels, or with none."""
    with mock.patch.object(fused, "kernels_on", return_value=kernels):
        return torch.autograd.grad(distances().sum(), leaf)[0]


def on_gpu(quick):
    """This file's part of `benchmarks.gpu`: parity with the CPU kernels, then speed."""
    # Under the emulator, CPU tensors play the part of CUDA tensors.
    device = "cuda" if cuda.runtime.cupy().__name__ == "cupy" else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        return [{"case": "soft distance: left out, as this build of torch has no CUDA"}]

    def row(case, run, cells, error):
        def finished():
            run()
            if device == "cuda":
                torch.cuda.synchronize()

        if not error < 1e-3:
            raise AssertionError(f"{case}: the gradient differs from the CPU's by {error:g}")
        seconds = best_seconds(finished, 0, 1) if quick else best_seconds(finished)
        return {"case": case, "seconds": seconds, "G cells/s": cells / seconds / 1e9, "error": error}

    distance, chance, rows = (
        partial(soft_edit_distance, gamma=GAMMA),
        torch.Generator(device).manual_seed(0),
        [],
    )
    for batch, length in [(5, 9), (1, 130)] if quick else GPU_SHAPES:
        cost = torch.rand(batch, length, length, device=device, generator=chance, requires_grad=True)

        def run(cost=cost):
            with mock.patch.object(ops, "implementation_for", return_value=cuda):
                return differentiate(distance, cost)[0]

        error = (run()[-8:].cpu() - differentiate(distance, cost[-8:].cpu())[0]).abs().max().item()
        case = f"soft distance, forward and backward, {batch:,} x {length:,} x {length:,}"
        rows.append(row(case, run, cost.numel(), error))

    X = generated(4 if quick else 1024)
    for name, made in module_cases(X).items():
        run, expected = partial(gradient_of, *made(device), cuda), gradient_of(*made("cpu"), cpu)
        error = ((run().cpu() - expected).abs().max() / expected.abs().max()).item()
        rows.append(
            row(f"SoftEditDistance.cdist, {len(X):,} sequences of {name}", run, X.lengths.sum() ** 2, error)
        )
    return rows


def generated(count):
    """Sequences of 10 to 30 sets, with up to 4 of 1,000 items each, some far more common than others."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(10, 31, count)
    sizes = rng.integers(1, 5, lengths.sum())
    return gpuseq.Sequences.from_codes(lengths, sizes, rng.zipf(1.2, sizes.sum()) % 1000, range(1000))


def operator_table():
    runs, rows = contenders(), []
    for run in runs.values():
        run(torch.rand(2, 3, 3, requires_grad=True))
    for batch, length in SHAPES:
        cost = torch.rand(batch, length, length, requires_grad=True)
        ours, *others = (cost.numel() / best_seconds(partial(run, cost), 0.3, 3) for run in runs.values())
        against = (f"{speed / 1e6:.0f} ({ours / speed:.0f}x)" for speed in others)
        rows.append([f"{batch:,}", f"{length:,}", f"{ours / 1e6:,.0f}", *against])
    return markdown(["batch", "length", *runs], rows)


def module_table():
    collections = {"generated": generated(BATCH)}
    collections |= {name: X[:BATCH] for name, X in real(*REAL).items()}
    rows = []
    for name, X in collections.items():
        cells, speeds = X.lengths.sum() ** 2, []
        for made in module_cases(X).values():
            runs = [partial(gradient_of, *made("cpu"), kernels) for kernels in (cpu, None)]
            ours, unfused = (cells / best_seconds(run, 0.3) for run in runs)
            speeds.append(f"{ours / 1e6:,.0f} ({ours / unfused:.1f}x)")
        rows.append([name, *speeds])
    return markdown(["data", *module_cases(generated(1))], rows)


def main():
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    torch.manual_seed(0)
    print(f"M cells/s, with gpuseq's lead in brackets; {hardware()}\n\n{operator_table()}\n")
    print(f"SoftEditDistance.cdist of {BATCH} sequences: M cells/s of the whole, with the gain from fusing")
    print(f"\n{module_table()}")


if __name__ == "__main__":
    main()
