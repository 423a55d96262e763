"""Sweep a plain torch loop that brings its own data, with curves and pruning:

occam sweep objective=examples/torch_loop.py:train space.width=8,32 \\
    'space.lr=tag(log,interval(1e-3,0.1))' 'space.decay=tag(log,interval(1e-5,0.1))'
"""

import torch
from torch import nn


def train(trial, width, lr, decay=0.0, epochs=20):
    rows = torch.Generator().manual_seed(0)  # the same data in every trial
    x = torch.rand(1100, 1, generator=rows) * 2 - 1
    y = torch.sin(3 * x) + 0.3 * torch.randn(1100, 1, generator=rows)
    parts = {"E_in": slice(50), "E_val": slice(50, 100), "E_out": slice(100, None)}

    torch.manual_seed(trial.seed)
    net = nn.Sequential(nn.Linear(1, width), nn.Tanh(), nn.Linear(width, 1))
    optimizer = torch.optim.Adam(net.parameters(), lr, weight_decay=decay)
    for epoch in range(epochs):
        for batch in torch.randperm(50).split(10):
            optimizer.zero_grad()
            nn.functional.mse_loss(net(x[batch]), y[batch]).backward()
            optimizer.step()
        errors = {key: ((net(x[r]) - y[r]) ** 2).mean().item() for key, r in parts.items()}
        trial.report(step=epoch, **errors)
    return errors | {"parameters": sum(p.numel() for p in net.parameters())}
