"""The questions that users ask of several representations. Each file reads like its method."""

from repscope._compare.contrast import difference
from repscope._compare.curve import sample_curve
from repscope._compare.items import compare_items
from repscope._compare.models import compare_models
from repscope._compare.result import Comparison
from repscope._compare.subjects import compare_subjects
from repscope._compare.workflow import compare, similarity

__all__ = [
    "Comparison",
    "compare",
    "compare_items",
    "compare_models",
    "compare_subjects",
    "difference",
    "sample_curve",
    "similarity",
]
