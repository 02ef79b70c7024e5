"""Training on Ray's workers. This process reads the data and fits the features; each worker encodes and learns a share.

Workers report through a queue, checkpoints included, so a cluster needs no shared disk.
"""

import logging
import os
import site
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.threads import in_background
from widedeep.errors import InputError, LostWorkersError
from widedeep.features.encoder import Encoder
from widedeep.fitting.teaching import Course, Teacher
from widedeep.fitting.worker import Assignment, work
from widedeep.training.checkpoints import Position
from widedeep.training.loop import Goal, Run
from widedeep.training.state import State
from widedeep.training.team import joined, part_of

log = logging.getLogger(__name__)

RESTARTS, KEPT_EVERY = 3, 300
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TRAIN_V2_ENABLED": "1", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


@contextmanager
def connected(workers: int, address: str | None) -> Iterator[None]:
    """To the cluster at `address`, to the Ray that this program has started already, or else to a new local one."""
    with ExitStack() as stack:
        stack.enter_context(
            patch.dict(os.environ, QUIET | ({} if address else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}))
        )
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            options: dict[str, Any] = {"logging_level": "ERROR", "log_to_driver": False}
            if address:
                try:
                    ray.init(address, **options)
                except (ConnectionError, ValueError) as error:
                    raise InputError(f"Can't join Ray at {address}: {error}") from None
            else:
                # Ray's sockets go in its home, and their paths must be short.
                short = "/tmp" if os.name == "posix" else None
                home, spill = (
                    stack.enter_context(tempfile.TemporaryDirectory(dir=each, ignore_cleanup_errors=True))
                    for each in (short, None)
                )
                options |= {"_temp_dir": home, "object_spilling_directory": spill, "include_dashboard": False}
                # Ray reads the variable that keeps it on loopback as it is imported, which may have been earlier.
                stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
                # Without this file, Ray asks cloud providers' metadata addresses which cloud it is on.
                Path(home, "ray_bootstrap_config.yaml").write_text("{}")
                with patch.dict(os.environ, HOME=home, TMPDIR=spill, PYTHONUSERBASE=site.getuserbase()):
                    ray.init("local", num_cpus=workers, **options)
        if (cpus := ray.cluster_resources().get("CPU", 0)) < workers:
            log.warning("The cluster has %d CPUs for %d workers. Training waits until it has grown.", cpus, workers)
        yield


@dataclass(frozen=True)
class ClusterTeacher(Teacher):
    workers: int = 1
    split: bool = False

    @property
    def place(self) -> str:
        return f"{self.workers} Ray workers" + " with a GPU each" * self._on_gpus + ", with split tables" * self.split

    @property
    def _on_gpus(self) -> bool:
        import ray

        return ray.cluster_resources().get("GPU", 0) >= self.workers

    def train(self, course: Course, at: Position, goal: Goal, encoder: Encoder | None = None) -> Run:
        import ray

        rows = (
            course.rows.where(course.rows.column(course.encoder.label.positive))
            if course.is_sampled
            else course.examples
        )
        if len(rows) < self.workers:
            raise InputError(f"There are {len(rows)} rows to learn, which is too few for {self.workers} workers.")
        nothing = Rows([], Scratch())
        outline = replace(course, rows=nothing, examples=nothing, mean_weight=course.mean_weight_of(course.examples))
        every = min(self.keeper.every, KEPT_EVERY)
        assignment = Assignment(ray.put(outline), self._shares(rows), [], goal, self.split, every)
        tables = {table.name: table.rows for table in course.encoder.layout.tables} if self.split else {}
        for restart in range(1, RESTARTS + 2):
            result = self._attempt(assignment, latest := [at], tables)
            if isinstance(result, Run):
                return result
            at = latest[0]
            if restart <= RESTARTS:
                log.warning("A worker was lost. Going on from step %d of epoch %d.", at.steps, len(at.history) + 1)
        raise LostWorkersError(f"Workers were lost {RESTARTS + 1} times. The last time: {result}")

    def _shares(self, rows: Rows) -> list[list[Any]]:
        """Rows are dealt out in turn, as `Feed` expects."""
        import ray

        shares, start = [list[Any]() for _ in range(self.workers)], 0
        sides = {id(side.block): side.block for block in rows.blocks for side in block.sides}
        sent = {key: ray.put(table) for key, table in sides.items()}  # once, and not with every block
        for block in rows.blocks:
            block = replace(block, sides=tuple(side._replace(block=sent[id(side.block)]) for side in block.sides))
            for rank, share in enumerate(shares):
                share.append(ray.put(block.take(np.arange((rank - start) % self.workers, block.rows, self.workers))))
            start += block.rows
        return shares

    def _attempt(
        self, assignment: Assignment, latest: list[Position], tables: dict[str, int]
    ) -> Run | BaseException | None:
        """Goes on from the position in `latest`, and replaces it as workers report newer ones."""
        import ray
        from ray.util.queue import Empty, Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
        parts = [ray.put(self._part(latest[0], tables, rank)) for rank in range(self.workers if tables else 1)]
        running = self._launched(replace(assignment, positions=parts, reports=queue))
        pieces = defaultdict[Any, Any](dict)
        while not (running.done() and queue.empty()):
            try:
                kind, rank, content = queue.get(timeout=0.2)
            except Empty:
                continue
            if kind == "error":
                raise content
            if kind == "progress":
                getattr(self.progress, content[0])(*content[1:])
                continue
            pieces[kind][rank] = content
            if len(pieces[kind]) == len(parts):
                whole = _whole([each for _, each in sorted(pieces.pop(kind).items())], tables)
                if isinstance(whole, Run):
                    running.result()
                    return whole
                latest[0] = whole
                self.keeper.keep(whole)
        return running.exception()

    def _part(self, at: Position, tables: dict[str, int], rank: int) -> Position:
        state, best = (each and part_of(each, set(tables), rank, self.workers) for each in (at.state, at.best))
        assert state
        return replace(at, state=state, best=best)

    def _launched(self, assignment: Assignment) -> Future[Any]:
        from ray.train import RunConfig, ScalingConfig

        # Ray's JaxTrainer would give every worker on a machine the first GPU. Under this one each has its own.
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        def fit() -> None:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                trainer = DataParallelTrainer(
                    work,
                    train_loop_config={"assignment": assignment},
                    scaling_config=scaling,
                    run_config=RunConfig(storage_path=folder),
                )
                trainer.fit()

        scaling = ScalingConfig(num_workers=self.workers, use_gpu=self._on_gpus)
        return in_background(fit)


def _whole(parts: list[Any], tables: dict[str, int]) -> Any:
    """A run or a position, from each worker's."""
    states = [role for role, value in vars(parts[0]).items() if isinstance(value, State)]
    return replace(parts[0], **{role: joined([getattr(part, role) for part in parts], tables) for role in states})
