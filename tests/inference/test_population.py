"""Tests over subjects, the two-factor interval, Holm's adjustment and clusters, on plain arrays."""

import re

import numpy as np
import pytest
from bounds import assert_level, at_least, pooled
from scipy import stats

from repscope._chance import population
from repscope._chance.clusters import find_clusters
from repscope._chance.multiple import holm
from repscope._chance.streams import Streams

STREAMS = Streams.of(0)


def test_one_layer_gives_the_one_sided_t_test():
    scores = np.random.default_rng(0).normal(0.3, 1, (1, 7))
    expected = stats.ttest_1samp(scores[0], 0, alternative="greater").pvalue
    assert population.pvalue_over_subjects(scores, 0, STREAMS) == pytest.approx(expected)
    copies = population.pvalue_over_subjects(np.tile(scores, (9, 1)), 0, STREAMS)
    assert copies == pytest.approx(expected, abs=0.02)  # four standard errors of 10,000 rotations


def test_choosing_the_best_of_correlated_layers_gains_nothing_over_subjects(monkeypatch):
    monkeypatch.setattr(population, "_ROTATIONS", 199)

    def rejects(count, correlation, seed):
        generator = np.random.default_rng(seed)
        shared, own = generator.standard_normal(count), generator.standard_normal((8, count))
        scores = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
        best = int((scores.mean(axis=1) / scores.std(axis=1)).argmax())
        return population.pvalue_over_subjects(scores, best, Streams.of(seed)) <= 0.05

    rejected = pooled([(3, 0.0), (3, 0.9), (12, 0.0), (12, 0.9)], rejects)
    assert_level(rejected)
    assert sum(rejected[12, 0.9]) >= at_least(len(rejected[12, 0.9]), 0.05)  # Bonferroni would give 1.5%


def test_the_variance_of_a_crossed_design_is_the_sum_of_its_three_parts():
    generator, subjects, items, variances = np.random.default_rng(0), 6, 40, []
    for _ in range(400):
        table = generator.normal(0, 0.3, subjects) + generator.normal(0, 1, (items, 1))
        table = table + generator.normal(0, 2, (items, subjects))
        halves = np.array([table[generator.permutation(items)[: items // 2]].mean(axis=0) for _ in range(40)])
        found = population.estimate(population.Sample(table.mean(axis=0), halves), items, 0.9)
        variances.append((found.margin / stats.t.ppf(0.95, subjects - 1)) ** 2)
    # Counting the last part twice would give 29% more.
    assert np.mean(variances) == pytest.approx(0.09 / subjects + 1 / items + 4 / (subjects * items), rel=0.1)


def test_a_layer_that_these_subjects_happen_to_favour_gains_nothing_when_held_out():
    generator, means, best = np.random.default_rng(0), [], []
    for seed in range(300):
        whole = generator.standard_normal((8, 6))
        halves = np.broadcast_to(whole, (2, 40, 8, 6))  # the same on all items, so those cannot help
        picks = population.pick_layers(whole, halves, Streams.of(seed))
        means.append(population.held_out(whole, halves, picks).subjects.mean())
        best.append(whole.mean(axis=1).max())
    assert abs(np.mean(means)) < 4 * stats.sem(means) < np.mean(best) / 4


def test_holm():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5]))
    np.testing.assert_allclose(found, [0.09, np.nan, 0.04, 0.09, 0.5])


def test_clusters_are_those_of_a_plain_loop():
    scores = np.random.default_rng(0).standard_normal((200, 30)).cumsum(axis=1) / np.sqrt(np.arange(1, 31))
    scores[0, 4:9] += 4
    scores[0, 27:] += 4
    scores[:, 6] = np.nan

    def runs(row):
        text = "".join("x" if value > 1.645 else " " for value in row)
        return [(*found.span(), row[slice(*found.span())].sum()) for found in re.finditer("x+", text)]

    observed, *null = map(runs, stats.zscore(scores, axis=0))
    largest = np.array([max((mass for *_, mass in each), default=0) for each in null])
    expected = [
        (start, stop - 1, mass, (1 + np.sum(largest >= mass)) / 200) for start, stop, mass in observed
    ]
    assert len(expected) >= 3
    np.testing.assert_allclose(find_clusters(scores, np.zeros(30), 200), expected)
