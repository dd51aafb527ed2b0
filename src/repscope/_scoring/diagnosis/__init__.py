"""What a reader must know about the layers, rows and scores of any question."""

from repscope._scoring.diagnosis.layers import LEFT_OUT, on_sides, on_subjects, on_twins, said_once
from repscope._scoring.diagnosis.rows import on_agreement
from repscope._scoring.diagnosis.tables import (
    is_far_below,
    on_aggregate,
    on_hidden_pair,
    on_ranking,
    on_room,
    on_ties,
    without_shared_layers,
)
