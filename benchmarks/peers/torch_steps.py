"""Wide & Deep in PyTorch, with sparse gradients: torch_steps.py ROWS.npz TEST_ROWS SIZE WIDTH BATCH LAYER...

All columns share one table for each half, which is the fastest way to write it. A GPU may use TF32, as JAX's does.
"""

import json
import sys
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn

test_rows, size, width, batch_size, *layers = map(int, sys.argv[2:])
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
torch.manual_seed(0)
ids, numbers, labels = (torch.from_numpy(each).contiguous().to(device) for each in np.load(sys.argv[1]).values())
columns, labels = ids.shape[1], labels.float()
ids = ids.long() + torch.arange(columns, device=device) * size

wide, embeddings = (nn.Embedding(columns * size, k, sparse=True, device=device) for k in (1, width))
nn.init.zeros_(wide.weight)
nn.init.normal_(embeddings.weight, std=0.1 / width**0.5)
dense = [nn.Linear(a, b, device=device) for a, b in pairwise([columns * width + numbers.shape[1], *layers, 1])]
for layer in dense:
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
deep = nn.Sequential(*[part for layer in dense for part in (layer, nn.ReLU())][:-1])
optimizers = [
    torch.optim.Adagrad([wide.weight, embeddings.weight], 0.05, initial_accumulator_value=0.1),
    torch.optim.Adam(deep.parameters(), 0.002, fused=True),
]


def logits(rows):
    some = ids[rows]
    return (wide(some).sum(1) + deep(torch.cat([numbers[rows], embeddings(some).flatten(1)], 1)))[:, 0]


def epoch():
    started = time.perf_counter()
    for rows in (torch.randperm(len(ids) - test_rows, device=device) + test_rows).split(batch_size):
        loss = nn.functional.binary_cross_entropy_with_logits(logits(rows), labels[rows], reduction="sum")
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    loss.item()
    return (len(ids) - test_rows) / (time.perf_counter() - started)


epoch()
with torch.no_grad():
    positive = labels[logits(torch.arange(test_rows, device=device)).argsort()].double()
auc = float((positive * (1 - positive).cumsum(0)).sum() / positive.sum() / (1 - positive).sum())
print(json.dumps({"speed": max(epoch() for _ in range(3)), "auc": auc}))
