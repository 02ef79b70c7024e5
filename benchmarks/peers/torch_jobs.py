"""The headline benchmark's work in PyTorch, with pandas for the files. `headline.py` describes the three jobs.

python torch_jobs.py float32|bfloat16|deepctr steps|train|score ARGUMENT...
"""

import json
import sys
import time
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow.csv
import torch
from torch import nn

COUNTS, IDS = [f"i{k}" for k in range(1, 14)], [f"c{k}" for k in range(1, 27)]
CLICK_MODEL, BATCH = (16, [256, 128]), 2048
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def adagrad(tables, layers):
    options = {"initial_accumulator_value": 0.1}
    return [torch.optim.Adagrad(tables, 0.05, **options), torch.optim.Adagrad(layers, 0.01, fused=True, **options)]


class Plain(nn.Module):
    """With sparse gradients, and one table for each half."""

    def __init__(self, sizes, width, layers):
        super().__init__()
        self.register_buffer("starts", torch.tensor(np.cumsum([0, *sizes[:-1]])))
        self.wide = nn.Embedding(sum(sizes), 1, sparse=True)
        self.embeddings = nn.Embedding(sum(sizes), width, sparse=True)
        nn.init.zeros_(self.wide.weight)
        nn.init.normal_(self.embeddings.weight, std=0.1 / width**0.5)
        dense = [nn.Linear(*shape) for shape in pairwise([len(sizes) * width + len(COUNTS), *layers, 1])]
        for layer in dense:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.deep = nn.Sequential(*[part for layer in dense for part in (layer, nn.ReLU())][:-1])
        self.to(DEVICE)

    def forward(self, ids, numbers):
        ids = ids + self.starts
        with torch.autocast(DEVICE, torch.bfloat16, enabled=KIND == "bfloat16"):
            deep = self.deep(torch.cat([numbers, self.embeddings(ids).flatten(1)], 1))
        return (self.wide(ids).sum(1) + deep)[:, 0]

    def learner(self, ids, numbers, labels, batch_size):
        """A function that makes one pass. The rows lie on the device beforehand."""
        ids, numbers, labels = (torch.tensor(each).contiguous().to(DEVICE) for each in (ids, numbers, labels))
        optimizers = adagrad([self.wide.weight, self.embeddings.weight], self.deep.parameters())

        def epoch():
            for rows in torch.randperm(len(ids), device=DEVICE).split(batch_size):
                logits = self(ids[rows], numbers[rows])
                loss = nn.functional.binary_cross_entropy_with_logits(logits, labels[rows].float(), reduction="sum")
                loss.backward()
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
            loss.item()

        return epoch

    @torch.inference_mode()
    def scores(self, ids, numbers):
        batches = zip(
            *(torch.tensor(each).contiguous().to(DEVICE).split(BATCH) for each in (ids, numbers)), strict=True
        )
        return torch.cat([self(*batch) for batch in batches]).sigmoid().cpu().numpy()


class DeepCtr(nn.Module):
    """Its own `fit` and `predict`, but with sparse gradients and no penalty, which would touch every row of a table."""

    def __init__(self, sizes, width, layers):
        super().__init__()
        with patch("threading.Thread.start"):  # on import it starts a thread that asks a server for its latest version
            from deepctr_torch import inputs, models

        columns = [inputs.SparseFeat(f"c{k}", size, width) for k, size in enumerate(sizes)]
        dense = [inputs.DenseFeat("numbers", len(COUNTS))]
        self.model = models.WDL(columns, columns + dense, layers, 0, 0, init_std=0.03, device=DEVICE)

    def learner(self, ids, numbers, labels, batch_size):
        tables = [module for module in self.modules() if isinstance(module, nn.Embedding)]
        for table in tables:
            table.sparse = True
        layers = [each for name, each in self.named_parameters() if "embedding_dict" not in name]
        groups = [{"params": [table.weight for table in tables]}, {"params": layers, "lr": 0.01}]
        self.model.compile(torch.optim.Adagrad(groups, 0.05, initial_accumulator_value=0.1), "binary_crossentropy")
        return lambda: self.model.fit([*ids.T, numbers], labels, batch_size, verbose=0)

    def scores(self, ids, numbers):
        return self.model.predict([*ids.T, numbers], BATCH)[:, 0]


def steps(rows, scores, shape):
    rows, shape = np.load(rows), json.loads(shape)
    model = MODEL([shape["size"]] * shape["columns"], shape["width"], shape["layers"])
    epoch, ends = model.learner(rows["ids"], rows["numbers"], rows["labels"], shape["batch_size"]), []
    epoch()
    np.save(scores, model.scores(rows["test_ids"], rows["test_numbers"]))
    for _ in range(shape["epochs"]):
        started = time.perf_counter()
        epoch()
        ends.append(time.perf_counter() - started)
    return {"seconds": min(ends)}


def read(path):
    return pd.read_csv(path, engine="pyarrow", dtype_backend="pyarrow")


def encoded(frame, vocabularies):
    """Id 0 is for rare and missing values."""
    ids = np.empty((len(IDS), len(frame)), np.int32)
    for k, (name, values) in enumerate(vocabularies.items()):
        codes, distinct = frame[name].factorize()
        ids[k] = np.append(pd.Index(values).get_indexer(distinct) + 1, 0)[codes]
    return ids.T, np.log1p(frame[COUNTS].to_numpy(np.float32, na_value=0)) / 2 - 1


def click_model(vocabularies):
    return MODEL([len(values) + 1 for values in vocabularies.values()], *CLICK_MODEL)


def train(path, saved):
    frame = read(path)
    vocabularies = {name: (counts := frame[name].value_counts())[counts >= 5].index.tolist() for name in IDS}
    model = click_model(vocabularies)
    model.learner(*encoded(frame, vocabularies), frame["click"].to_numpy(np.float32), BATCH)()
    torch.save([vocabularies, model.state_dict()], saved)


def score(saved, path, out):
    vocabularies, weights = torch.load(saved)
    (model := click_model(vocabularies)).load_state_dict(weights)
    pyarrow.csv.write_csv(pyarrow.table({"score": model.scores(*encoded(read(path), vocabularies))}), out)


if __name__ == "__main__":
    _, KIND, job, *arguments = sys.argv
    MODEL = DeepCtr if KIND == "deepctr" else Plain
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # on a GPU, TF32, as JAX has
    torch.manual_seed(0)
    print(json.dumps({"steps": steps, "train": train, "score": score}[job](*arguments)))
