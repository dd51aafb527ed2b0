"""The tests of `compare_subjects` hold their level. benchmarks/subject_levels.py runs many more studies."""

import numpy as np
import pytest
from bounds import LEVEL, at_least, at_most
from simulations import STUDY_CASES, STUDY_ITEMS, STUDY_LAYERS, study_claims

import repscope as rs
from repscope._chance.clusters import Cluster, pvalues_over_subjects
from repscope._chance.streams import Streams

pytestmark = pytest.mark.slow

STUDIES = 120
_, RANDOM_MODEL, VARYING, _, FAVOURED = STUDY_CASES


@pytest.mark.parametrize("case", [RANDOM_MODEL, VARYING, FAVOURED])
def test_null_studies_with_several_layers_are_not_rejected(case):
    studies = [study_claims(case, 10, STUDY_LAYERS, "spearman", seed) for seed in range(STUDIES)]
    for test in STUDY_CASES[case]:
        assert sum(study[test] for study in studies) <= at_most(STUDIES, LEVEL), test
    if case == RANDOM_MODEL:  # so many studies are enough to catch the usual test
        assert sum(study["t-test"] for study in studies) > at_most(STUDIES, LEVEL)


def test_a_far_better_model_is_found():
    found = [
        study_claims(FAVOURED, 20, 1, "pearson", seed, advantage=1.5)["differences"] for seed in range(20)
    ]
    assert sum(found) >= at_least(20, 0.9)


def test_clusters_of_a_random_model_hold_their_level_when_subjects_share_slow_structure():
    def rejects(seed):
        generator = np.random.default_rng(seed)
        shared = generator.standard_normal((8, STUDY_ITEMS, 3)).cumsum(axis=0)
        subjects = {name: list(shared + generator.standard_normal(shared.shape)) for name in "abc"}
        model = {"random": generator.standard_normal((STUDY_ITEMS, 3))}
        result = rs.compare_subjects(model, subjects, series=True, permutations=39, interval=None, rng=seed)
        return any(row.pvalue <= LEVEL for row in result._clusters)

    assert sum(map(rejects, range(STUDIES))) <= at_most(STUDIES, LEVEL)


@pytest.mark.parametrize("subjects", [3, 12])
def test_the_test_of_a_time_course_over_subjects_holds_the_level(subjects):
    """Alone, for clusters that cover all times; the subjects' effects last, and vary about 0."""
    generator, trials, whole = np.random.default_rng(0), 600, [Cluster(0, 9, 0, 0)]
    pvalues = []
    for seed in range(trials):
        excess = generator.normal(size=(1, 2, subjects)) + generator.normal(size=(10, 2, subjects))
        pvalues += pvalues_over_subjects(excess, whole, Streams.of(seed))
    assert at_least(trials, 0.05) <= np.sum(np.array(pvalues) <= 0.05) <= at_most(trials, 0.05)
