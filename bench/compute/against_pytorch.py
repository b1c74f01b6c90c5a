"""Runs bench_compute_gpu, then times PyTorch on its 1080p NV12 to 640 x 640 conversion.

Usage: python against_pytorch.py build/release/bin/bench_compute_gpu
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

WIDTH, HEIGHT = 1920, 1080


def make_steps() -> Callable[[], torch.Tensor]:
    """The same steps, in as few operations as eager PyTorch allows."""
    nv12 = torch.randint(0, 256, (HEIGHT * 3 // 2, WIDTH), dtype=torch.uint8, device="cuda")
    to_rgb = torch.tensor([[0, 1.596], [-0.392, -0.813], [2.017, 0]], device="cuda")
    bias = -128 * to_rgb.sum(1, keepdim=True) - 16 * 1.164
    mean = 255 * torch.tensor([0.485, 0.456, 0.406], device="cuda").view(3, 1, 1)
    stddev = 255 * torch.tensor([0.229, 0.224, 0.225], device="cuda").view(3, 1, 1)

    def steps() -> torch.Tensor:
        luma = nv12[:HEIGHT].view(HEIGHT // 2, 2, WIDTH // 2, 2)
        tint = torch.addmm(bias, to_rgb, nv12[HEIGHT:].view(-1, 2).T.float())
        rgb = torch.add(tint.view(3, HEIGHT // 2, 1, WIDTH // 2, 1), luma, alpha=1.164)
        image = rgb.clamp_(0, 255).view(1, 3, HEIGHT, WIDTH)
        small = functional.interpolate(image, (360, 640), mode="bilinear")
        return functional.pad(small, (0, 0, 140, 140), value=114).sub_(mean).div_(stddev)

    return steps


def median_microseconds(steps: Callable[[], torch.Tensor], calls: int, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            steps()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(times)


def main() -> None:
    report = subprocess.run([sys.argv[1]], check=True, stdout=subprocess.PIPE, text=True).stdout
    line = next(line for line in report.splitlines() if "float32[3, 640, 640]" in line)
    our_queued, our_alone = map(float, line.split()[-2:])
    steps = make_steps()
    queued, alone = median_microseconds(steps, 200, 15), median_microseconds(steps, 1, 301)
    name = f"the float32 conversion in PyTorch {torch.__version__}"
    print(f"{report}{name:62} {queued:8.1f} {alone:8.1f}", end="  ")
    print(f"{queued / our_queued:.1f}x and {alone / our_alone:.1f}x ours")


if __name__ == "__main__":
    main()
