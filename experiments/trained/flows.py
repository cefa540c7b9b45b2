"""Trained zuko flows: the time of a verdict on jets, and verdicts on the 2-D toy.

python experiments/trained/flows.py jets      trains a flow and writes its weights to the working folder
python experiments/trained/flows.py verdict   opens those, in a process of its own so that its memory can be told
python experiments/trained/flows.py toy [FIRST_SEED] [COUNT]
"""

import resource
import sys
import time

import torch
import zuko
from safetensors.torch import load_model, save_model

import uqgof

N_JETS, N_TOY, TOY_EPOCHS = 20_000, 10_000, 40
WEIGHTS = "jet_flow.safetensors"


def train(flow, events, epochs, after_first=lambda: None):
    events = torch.as_tensor(events, dtype=torch.float32)
    optimizer = torch.optim.Adam(flow.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for epoch in range(epochs):
        for batch in events[torch.randperm(len(events))].split(512):
            optimizer.zero_grad()
            (-flow().log_prob(batch).mean()).backward()
            optimizer.step()
        schedule.step()
        if epoch == 0:
            after_first()


def standardized(events, n_train):
    events = (events - events[:n_train].mean(axis=0)) / events[:n_train].std(axis=0)
    return events[:n_train], events[n_train:]


def jet_flow():
    torch.manual_seed(0)
    return zuko.flows.NSF(8, transforms=3, hidden_features=(64, 64))


def jets():
    flow, (events, _) = jet_flow(), standardized(uqgof.datasets.jets(n=2 * N_JETS), N_JETS)
    train(flow, events.to_numpy().copy(), 10)
    save_model(flow, WEIGHTS)


def verdict():
    flow, (events, data) = jet_flow(), standardized(uqgof.datasets.jets(n=2 * N_JETS), N_JETS)
    load_model(flow, WEIGHTS)
    start = time.process_time()
    report = uqgof.validate(events, data, uqgof.wrap(flow, events))
    print(f"{sum(each.numel() for each in flow.parameters()):,} parameters; {time.process_time() - start:.1f} s")
    print(report)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.process_time() - start:.1f} s with the regions; at most {peak:.2f} GB")


def toy(first=0, count=10):
    for seed in range(int(first), int(first) + int(count)):
        torch.manual_seed(seed)
        flow = zuko.flows.NSF(2, transforms=2, hidden_features=(32, 32))
        events, data = standardized(uqgof.datasets.toy2d(N_TOY + N_TOY // 5, seed), N_TOY)

        def judge(flow=flow, events=events, data=data):
            report = uqgof.validate(events, data, uqgof.wrap(flow, events))
            print(f"{report.verdict} (Z = {report.significance:.1f})", end="; ")

        train(flow, events, TOY_EPOCHS, judge)
        judge()
        print(f"seed {seed}, {time.process_time():.0f} s", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
