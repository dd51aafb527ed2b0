"""The step that every question shares: check the inputs, and score every layer pair under every draw."""

from repscope._scoring.inputs import Inputs, check_inputs
from repscope._scoring.options import Options
from repscope._scoring.scored import Scored
from repscope._scoring.sides import Side
from repscope._scoring.tables import score

__all__ = ["Inputs", "Options", "Scored", "Side", "check_inputs", "score"]
