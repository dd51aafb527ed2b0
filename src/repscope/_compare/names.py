"""What figures call the sides of a comparison."""

from repscope._plots.names import distinct_names, model_name
from repscope._scoring import Inputs, Side


def names_of(inputs: Inputs) -> tuple[str, ...]:
    """For each side the model that its features came from, or else its label, such as "x"."""
    return distinct_names(list(inputs.sides), [_model_of(side) for side in inputs.sides.values()])


def _model_of(side: Side) -> str | None:
    features = next(iter(side.layers.values())).address.model  # a new object for a subset of the rows
    return model_name(getattr(features, "provenance", {}))
