"""What one representation looks like, with a baseline or a correction for each number.

Functions that take features accept one (n, d) array and return one result, or accept several layers
and return a dict of results by name. `profile` gathers the main ones into a table.
"""

from repscope.geometry._collapse import Collapse, collapse
from repscope.geometry._dimension import intrinsic_dimension
from repscope.geometry._dimension_result import DimensionCurve, IntrinsicDimension
from repscope.geometry._jacobian import Jacobian, jacobian
from repscope.geometry._perturbation import Perturbation, covariance_perturbation, perturbation
from repscope.geometry._probe import ProbeCurve, probe_curve
from repscope.geometry._profile import Profile, profile
from repscope.geometry._recovery import Recovery, recovery
from repscope.geometry._rows_needed import RowsNeeded, rows_needed
from repscope.geometry._spectrum import Spectrum, class_mean_spectrum, jacobian_spectrum, spectrum
from repscope.geometry._subspaces import StableSubspaces, stable_subspaces

__all__ = [
    "Collapse",
    "DimensionCurve",
    "IntrinsicDimension",
    "Jacobian",
    "Perturbation",
    "ProbeCurve",
    "Profile",
    "Recovery",
    "RowsNeeded",
    "Spectrum",
    "StableSubspaces",
    "class_mean_spectrum",
    "collapse",
    "covariance_perturbation",
    "intrinsic_dimension",
    "jacobian",
    "jacobian_spectrum",
    "perturbation",
    "probe_curve",
    "profile",
    "recovery",
    "rows_needed",
    "spectrum",
    "stable_subspaces",
]
