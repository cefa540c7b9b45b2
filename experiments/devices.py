"""Wall seconds of EM, a whole bootstrap and flow training, on a GPU and on all the CPU's cores.

    python experiments/devices.py [--devices cpu cuda] [--scale 1]

At scale 1: 100,000 training and test events in 2-D, 64 components, 100 toys, and 32 flows. Without a GPU it times the
CPU alone, for which `--scale 0.02` takes seconds. Each job first runs tiny and untimed, which loads its code.
"""

import argparse
import math
import time

import torch

import uqgof
from uqgof.datasets import toy2d

HELD_OUT = toy2d(10_000, seed=2)


def mixture(device, scale):
    return uqgof.GaussianMixture(math.ceil(64 * scale**0.5), device=device), toy2d(round(100_000 * scale), seed=0)


def em(device, scale):
    model, train = mixture(device, scale)
    return lambda: f"held-out log p {model.fit(train).log_prob(HELD_OUT).mean():.4f}"


def bootstrap(device, scale):
    model, train = mixture(device, scale)
    model, data = model.fit(train), toy2d(len(train), seed=1)

    def run():
        result = uqgof.goodness_of_fit(model, data, calibration="bootstrap", n_toys=math.ceil(100 * scale))
        return f"t {result.statistic:.1f}, toys' mean {result.null_distribution.mean():.1f}"

    return run


def flows(device, scale):
    model = uqgof.FlowEnsemble(math.ceil(32 * scale), device=device)
    train = toy2d(round(100_000 * scale), seed=0)
    return lambda: f"members' held-out log p {model.fit(train).member_log_prob(HELD_OUT).mean():.4f}"


def timed(job, device, scale):
    """Each job reads its answer back, so the GPU has finished when the clock stops."""
    job(device, 0.002)()
    run = job(device, scale)
    start = time.perf_counter()
    answer = run()
    return time.perf_counter() - start, answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    print(f"| Job | Device | Seconds | Speed against {given.devices[0]} | Answer |\n" + "| --- " * 5 + "|")
    for name, job in {"EM": em, "Bootstrap": bootstrap, "Flow training": flows}.items():
        found = {device: timed(job, device, given.scale) for device in given.devices}
        for device, (seconds, answer) in found.items():
            label = (
                f"CPU, {torch.get_num_threads()} thread(s)" if device == "cpu" else torch.cuda.get_device_name(device)
            )
            print(f"| {name} | {label} | {seconds:.2f} | {found[given.devices[0]][0] / seconds:.1f} | {answer} |")


if __name__ == "__main__":
    main()
