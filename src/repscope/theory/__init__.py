"""Small constructions with known answers, to run, to train against and to teach from."""

from repscope.theory._augmentation import AugmentationGraph, augmentation_graph
from repscope.theory._independent import IndependentFactors, independent_factors
from repscope.theory._network import ReluNetwork, relu_error_floor, relu_least_width
from repscope.theory._relu import relu_bump, relu_lipschitz, relu_product, relu_square
from repscope.theory._sequence import intervened_sequence
from repscope.theory._temporal import TemporalFactors, temporal_factors
from repscope.theory._unconstrained import UnconstrainedFeatures, unconstrained_features

__all__ = [
    "AugmentationGraph",
    "IndependentFactors",
    "ReluNetwork",
    "TemporalFactors",
    "UnconstrainedFeatures",
    "augmentation_graph",
    "independent_factors",
    "intervened_sequence",
    "relu_bump",
    "relu_error_floor",
    "relu_least_width",
    "relu_lipschitz",
    "relu_product",
    "relu_square",
    "temporal_factors",
    "unconstrained_features",
]
