"""What every question shares: `prepare` the sides, and `score` every layer pair under every draw."""

from repscope._scoring.halves import score_halves
from repscope._scoring.options import Options
from repscope._scoring.prepare import prepare
from repscope._scoring.score import score
from repscope._scoring.scores import Findings, Scores
from repscope._scoring.side import Side, Slot
from repscope._scoring.sides import Sides
