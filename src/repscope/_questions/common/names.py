"""What figures call the sides of a comparison."""

from repscope._scoring import Sides
from repscope._show.names import distinct_names, model_name


def names_of(sides: Sides) -> tuple[str, ...]:
    """For each side the model that its features came from, or their file, or else its label, such as "x"."""
    # A layer's address is its features, or a new object for a subset of the rows.
    sources = [next(iter(side.layers.values())).address.model for side in sides.values()]
    models = [model_name(getattr(source, "provenance", {})) for source in sources]
    return distinct_names(list(sides), models, [getattr(source, "_file", None) for source in sources])
