"""What each of Ray's workers does: it joins the others, and runs the ordinary loop on its share of the rows."""

import socket
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
from threadpoolctl import threadpool_limits

from widedeep.data.blocks import Block
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.errors import DivergedError, InputError
from widedeep.fitting.teaching import Teacher
from widedeep.progress import Progress
from widedeep.training.checkpoints import Keeper, Position
from widedeep.training.loop import Goal
from widedeep.training.team import Together

Report = Callable[[Any, Any], None]


@dataclass(frozen=True)
class Assignment:
    """The course, the shares' blocks, their side tables and the positions are references into Ray's object store."""

    course: Any
    shares: list[list[Any]]
    positions: list[Any]
    """One for each worker if the tables are split, and otherwise one for all."""
    goal: Goal
    split: bool
    every: float
    reports: Any = None


def work(config: dict[str, Assignment]) -> None:
    import ray

    assignment, team = config["assignment"], _joined(config["assignment"].split)

    def report(kind: Any, content: Any) -> None:
        if team.rank < (1 if kind == "progress" else len(assignment.positions)) or kind == "error":
            assignment.reports.put((kind, team.rank, content))

    fetch = cache(ray.get)

    def with_sides(block: Block) -> Block:
        return replace(block, sides=tuple(side._replace(block=fetch(side.block)) for side in block.sides))

    course = ray.get(assignment.course)
    rows = Rows((with_sides(ray.get(each)) for each in assignment.shares[team.rank]), Scratch())
    examples = course.sampler.examples(rows, team.size + team.rank) if course.is_sampled else rows
    at = ray.get(assignment.positions[team.rank % len(assignment.positions)])
    teacher = Teacher(_Reported(report), keeper=_Sent(report, assignment.every), team=team)
    try:
        with threadpool_limits(1, "blas"):
            report("run", teacher.train(replace(course, rows=rows, examples=examples), at, assignment.goal))
    except (InputError, DivergedError) as error:  # trying again wouldn't help
        report("error", error)
        raise


def _joined(split: bool) -> Together:
    """Join the workers' JAX processes. Ray has made visible only this worker's own GPU, if it has one."""
    import ray.train
    from ray.train.collective import broadcast_from_rank_zero

    context = ray.train.get_context()
    if not ray.get_gpu_ids():
        jax.config.update("jax_platforms", "cpu")
    with socket.create_server((ray.util.get_node_ip_address(), 0)) as free:
        address = broadcast_from_rank_zero("{}:{}".format(*free.getsockname()))
    jax.distributed.initialize(
        address,
        context.get_world_size(),
        context.get_world_rank(),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    if jax.process_count() != context.get_world_size():
        raise RuntimeError(f"JAX joined {jax.process_count()} of the {context.get_world_size()} workers.")
    return Together(split)


class _Reported(Progress):
    def __init__(self, report: Report) -> None:
        for method in "start", "advance", "epoch":
            setattr(self, method, partial(lambda *call: report("progress", call), method))


class _Sent(Keeper):
    def __init__(self, report: Report, every: float) -> None:
        super().__init__()
        self._report, self.every = report, every

    def keep(self, position: Position | None) -> None:
        assert position
        self._report((len(position.history), position.steps, position.is_finished), position)
        super().keep(position)
