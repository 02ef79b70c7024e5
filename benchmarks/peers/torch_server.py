"""A plain FastAPI and PyTorch server of a widedeep click-log model, with its weights: torch_server.py MODEL PORT."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from safetensors.numpy import load_file

folder = Path(sys.argv[1])
manifest = json.loads((folder / "model.json").read_text())
weights, state = load_file(folder / "weights.safetensors"), load_file(folder / "features.safetensors")
numbers = [name for name, feature in manifest["spec"]["features"].items() if feature["kind"] == "number"]
flagged = [k for k, name in enumerate(numbers) if state[f"{name}/indicate"]]
fill, (start, spread) = (np.stack([state[f"{name}/{part}"] for name in numbers], -1) for part in ("fill", "scaling"))
least, most = np.stack([state[f"{name}/quantiles"][[0, -1]] for name in numbers], -1)

vocabularies, unknown, rows = {}, {}, 0
for each in pq.read_table(folder / "values.parquet").to_pylist():
    vocabularies[each["feature"]] = {value: rows + k for k, value in enumerate(each["values"])}
    unknown[each["feature"]] = rows + len(each["values"])
    rows += len(each["values"]) + 1


def joined(arrays):
    return torch.from_numpy(np.concatenate(list(arrays)))


embeddings = joined(weights[f"embeddings/{name}/embedding"] for name in vocabularies)
wide = joined(np.append(weights[f"wide/{name}/ids"], np.float32(0)) for name in vocabularies)
inputs = [f"{name}/value" for name in numbers] + [f"{numbers[k]}/missing" for k in flagged]
kernels = [joined(weights[f"first_layer/{name}"] for name in inputs + [f"{name}/embedding" for name in vocabularies])]
kernels += [torch.from_numpy(weights[f"layers/{k + 1}/kernel"]) for k in range(len(manifest["spec"]["deep"]["layers"]))]
biases = [torch.from_numpy(weights[f"layers/{k}/bias"]) for k in range(len(kernels))]
(rate,) = manifest["label"]["means"]
prior = float(np.log(rate / (1 - rate)) + weights["wide_bias"][0])


@torch.inference_mode()
def score(rows):
    ids = torch.from_numpy(
        np.array([[v.get(row[name] or "", unknown[name]) for name, v in vocabularies.items()] for row in rows])
    )
    raw = np.array([[row[name] for name in numbers] for row in rows], np.float32)
    filled = np.where(np.isnan(raw), fill, raw.clip(2 * least - most, 2 * most - least))
    dense = np.hstack([(np.log1p(filled) - start) / spread, np.isnan(raw)[:, flagged]], dtype=np.float32)
    x = torch.cat([torch.from_numpy(dense), torch.nn.functional.embedding(ids, embeddings).flatten(1)], 1)
    for k, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        x = torch.addmm(bias, x.relu() if k else x, kernel)
    return torch.sigmoid(x[:, 0] + wide[ids].sum(1) + prior)


class Rows(BaseModel):
    rows: list[dict[str, Any]]


class Candidates(BaseModel):
    context: dict[str, Any]
    candidates: list[dict[str, Any]]
    k: int


app = FastAPI()


@app.post("/v1/predict")
async def predict(body: Rows):
    return {"scores": score(body.rows).tolist()}


@app.post("/v1/rank")
async def rank(body: Candidates):
    top = score([body.context | candidate for candidate in body.candidates]).topk(body.k)
    return {
        "ranking": [{"index": i, "score": s} for i, s in zip(top.indices.tolist(), top.values.tolist(), strict=True)]
    }


uvicorn.run(app, port=int(sys.argv[2]), access_log=False, log_level="warning", workers=1)
