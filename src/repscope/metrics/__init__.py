"""What is measured: one frozen class per metric, and the base classes for writing your own."""

from repscope._compute.pairwise import double_centre, u_centre
from repscope._data.layer import Layer
from repscope.metrics._aligned import AlignedCosine
from repscope.metrics._base import Metric
from repscope.metrics._cca import CCA, PWCCA, SVCCA
from repscope.metrics._cka import CKA, DependentColumnsCKA, UnbiasedCKA
from repscope.metrics._cknna import CKNNA
from repscope.metrics._custom import Custom
from repscope.metrics._dcor import DistanceCorrelation
from repscope.metrics._engines.bilinear import Bilinear
from repscope.metrics._engines.subspace import Factor, Subspace
from repscope.metrics._imbalance import Imbalance
from repscope.metrics._matching import Matching
from repscope.metrics._neighbours import LCSKNN, CycleKNN, EditKNN, Jaccard, MutualKNN, Overlap
from repscope.metrics._predictivity import Predictivity
from repscope.metrics._procrustes import Procrustes, ShapeDistance
from repscope.metrics._rbf import RBFCKA
from repscope.metrics._rsa import RSA
from repscope.metrics._second_order import SecondOrderCosine
from repscope.metrics._soft_matching import SoftMatching
from repscope.metrics._table import get, names

__all__ = [
    "CCA",
    "CKA",
    "CKNNA",
    "LCSKNN",
    "PWCCA",
    "RBFCKA",
    "RSA",
    "SVCCA",
    "AlignedCosine",
    "Bilinear",
    "Custom",
    "CycleKNN",
    "DependentColumnsCKA",
    "DistanceCorrelation",
    "EditKNN",
    "Factor",
    "Imbalance",
    "Jaccard",
    "Layer",
    "Matching",
    "Metric",
    "MutualKNN",
    "Overlap",
    "Predictivity",
    "Procrustes",
    "SecondOrderCosine",
    "ShapeDistance",
    "SoftMatching",
    "Subspace",
    "UnbiasedCKA",
    "double_centre",
    "get",
    "names",
    "u_centre",
]
