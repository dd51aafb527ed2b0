"""What users bring, and all validation of it: once, at the door."""

from repscope._data.arrays import Stored
from repscope._data.features import Features, as_features
from repscope._data.matching import Labels, align, label_codes
from repscope._data.matrices import RDM, Kernel
