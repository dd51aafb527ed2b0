"""From the trials of a recording to one pattern per item, or to cross-validated distances."""

from repscope._trials.api import from_trials
from repscope._trials.trials import Trials
