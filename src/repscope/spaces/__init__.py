"""Where a searchlight looks: volumes, surfaces, parcels, and sensors over time."""

from repscope.spaces._parcels import parcels
from repscope.spaces._sensors import sensors
from repscope.spaces._space import Space
from repscope.spaces._surface import surface
from repscope.spaces._volume import volume

__all__ = ["Space", "parcels", "sensors", "surface", "volume"]
