"""Cutting a study into jobs, so that as little as possible is prepared twice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

Pair = tuple[int, int]  # two models, by their places in the study


@dataclass(frozen=True)
class StudyJob:
    """These pairs under these metrics. Within a job, each model is prepared once per metric."""

    pairs: tuple[Pair, ...]
    metrics: tuple[str, ...]

    def models(self, side: int) -> list[int]:
        return list(dict.fromkeys(pair[side] for pair in self.pairs))

    def last_uses(self) -> dict[int, int]:
        return {model: place for place, pair in enumerate(self.pairs) for model in pair}

    def along(self, side: int) -> "StudyJob":
        """In the order in which each model of one side meets all its partners, and is then done with."""
        place = {model: place for place, model in enumerate(self.models(side))}
        return StudyJob(tuple(sorted(self.pairs, key=lambda pair: place[pair[side]])), self.metrics)

    def by_pairs(self, share: float = 0.5) -> tuple["StudyJob", "StudyJob"]:
        """Cut across the side with more models: square tiles have the most pairs for each model."""
        pairs = self.along(int(len(self.models(1)) > len(self.models(0)))).pairs
        cut = _cut(len(pairs), share)
        return StudyJob(pairs[:cut], self.metrics), StudyJob(pairs[cut:], self.metrics)

    def by_metrics(self, share: float = 0.5) -> tuple["StudyJob", "StudyJob"]:
        cut = _cut(len(self.metrics), share)
        return StudyJob(self.pairs, self.metrics[:cut]), StudyJob(self.pairs, self.metrics[cut:])


def _cut(count: int, share: float) -> int:
    return min(count - 1, max(1, round(count * share)))


def share_out(job: StudyJob, count: int) -> list[StudyJob]:
    """At most `count` jobs of like cost. Metrics differ in cost, so they are parted last."""
    if count == 1 or len(job.pairs) * len(job.metrics) <= 1:
        return [job]
    half = count // 2
    first, second = (job.by_pairs if len(job.pairs) > 1 else job.by_metrics)(half / count)
    return share_out(first, half) + share_out(second, count - half)


def within(
    job: StudyJob, room: int, size: Callable[[int, tuple[str, ...]], int]
) -> Iterator[tuple[StudyJob, int]]:
    """Jobs whose prepared models fit in `room` bytes, each with the bytes that it may keep.

    Metrics are parted first, which loses only what they share, and pairs only if one metric does not fit.
    """
    sizes = {model: size(model, job.metrics) for model in job.last_uses()}
    ordered = min(job.along(0), job.along(1), key=lambda order: _peak(order, sizes))
    if _peak(ordered, sizes) <= room:
        yield ordered, room
    elif len(job.metrics) > 1 or len(job.pairs) > 1:
        for part in job.by_metrics() if len(job.metrics) > 1 else job.by_pairs():
            yield from within(part, room, size)
    else:
        yield job, 0


def _peak(job: StudyJob, sizes: dict[int, int]) -> int:
    changes = [0] * (len(job.pairs) + 1)
    firsts = StudyJob(job.pairs[::-1], job.metrics).last_uses()
    for model, last in job.last_uses().items():
        changes[len(job.pairs) - 1 - firsts[model]] += sizes[model]
        changes[last + 1] -= sizes[model]
    return max(accumulate(changes))
