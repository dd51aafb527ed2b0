import itertools

from hypothesis import given
from hypothesis import strategies as st

from repscope.study._schedule import StudyJob, share_out, within


def cells(jobs):
    return sorted((pair, metric) for job in jobs for pair in job.pairs for metric in job.metrics)


def grid(left, right, metrics):
    pairs = (
        itertools.product(range(left), range(left, left + right))
        if right
        else itertools.combinations(range(left), 2)
    )
    return StudyJob(tuple(pairs), tuple("abcdef"[:metrics]))


JOBS = st.builds(grid, st.integers(2, 7), st.integers(0, 5), st.integers(1, 6))


@given(JOBS, st.integers(1, 300))
def test_shares_cover_everything_once(job, count):
    shares = share_out(job, count)
    assert cells(shares) == cells([job])
    assert len(shares) <= count


def test_shares_are_even_and_square():
    shares = share_out(grid(6, 6, 2), 4)
    assert [(len(job.models(0)), len(job.models(1)), len(job.pairs)) for job in shares] == [(3, 3, 9)] * 4


@given(JOBS, st.integers(0, 40))
def test_the_open_models_fit_the_room(job, room):
    parts = list(within(job, room, lambda model, metrics: len(metrics)))
    assert cells(part for part, _ in parts) == cells([job])
    for part in (part for part, allowed in parts if allowed):
        for place in range(len(part.pairs)):
            held = set(sum(part.pairs[: place + 1], ())) & set(sum(part.pairs[place:], ()))
            assert len(held) * len(part.metrics) <= room


def test_only_the_smaller_side_is_held():
    assert len(list(within(grid(3, 12, 1), 4, lambda model, metrics: 1))) == 1
