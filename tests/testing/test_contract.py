import numpy as np
import pytest
import reference

import repscope as rs
from repscope.metrics import CKA, Bilinear, Custom


@pytest.mark.parametrize("metric", sorted({*rs.metrics.names(), *reference.DEFINITIONS}))
def test_every_built_in_metric_keeps_its_contract(metric):
    assert rs.testing.check_metric(metric) is None


def test_a_users_function_can_be_checked_with_or_without_declarations():
    assert rs.testing.check_metric(reference.cka) is None
    declared = Custom(reference.cka, symmetric=True, invariant_to={"rotation", "scale", "shift"})
    assert rs.testing.check_metric(declared) is None


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ({"invariant_to": frozenset({"linear", "shift"})}, "claims invariance to linear"),
        ({"invariant_to": frozenset({"rotation", "shift"})}, "does not claim invariance to scale"),
        ({"invariant_to": frozenset({"spin"})}, "known maps"),
        ({"symmetric": False}, "symmetric is False"),
        ({"lower_is_closer": True, "bound": None, "worst": None}, "lower_is_closer is True"),
        ({"bound": 0.9}, "best possible score of 0.9"),
        ({"worst": 0.5}, "worst is 0.5"),
    ],
)
def test_each_false_declaration_is_caught(lie, message):
    with pytest.raises(AssertionError, match=message):
        rs.testing.check_metric(type("Liar", (CKA,), lie)())


def test_a_false_claim_of_symmetry_or_of_taking_an_rdm_is_caught():
    with pytest.raises(AssertionError, match="symmetric is True"):
        rs.testing.check_metric(Custom(reference.pwcca, symmetric=True))

    class NeedsFeatures(Bilinear):
        def matrix(self, layer):
            return reference.gram(layer.values())

    with pytest.raises(AssertionError, match="accepts has 'rdm'"):
        rs.testing.check_metric(NeedsFeatures())


def test_a_preparation_that_depends_on_row_order_is_caught():
    class FromFirstRow(Bilinear):
        accepts = frozenset({"features"})

        def matrix(self, layer):
            points = layer.values() - layer.values()[0]
            return points @ points.T

    with pytest.raises(AssertionError, match="really permuted"):
        rs.testing.check_metric(FromFirstRow())


def test_a_matrix_that_is_not_symmetric_is_refused():
    class Lopsided(Bilinear):
        def matrix(self, layer):
            return np.triu(layer.gram())

    with pytest.raises(rs.InputError, match="not symmetric"):
        rs.similarity(*reference.related(20, [3, 3], seed=0), Lopsided())
