"""Texts, images, sounds and videos, as the arguments of a model's passes."""

from repscope._extract.inputs.feeds import Entries, Entry, Feed, Feeder, WordTokens, in_batches
from repscope._extract.inputs.ragged import Output, content, is_ragged, leading, padded
