"""Designs, aggregates and p-values. Nothing here knows what a metric measures."""

from repscope._chance.calibration import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
