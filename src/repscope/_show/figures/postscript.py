"""PostScript has no transparency, and would draw a pale band as a solid one that hides its curve."""

import copy

import numpy as np
from matplotlib.collections import Collection
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch


def opaque_copy(figure: Figure) -> Figure:
    """A copy in which each translucent thing has the tint that it shows on the figure's background."""
    figure = copy.deepcopy(figure)
    paper = np.array(to_rgb(figure.get_facecolor()))

    def tint(colours: object, alpha: float) -> np.ndarray:
        tinted = to_rgba_array(colours).copy()  # type: ignore[arg-type]
        tinted[:, :3] = alpha * tinted[:, :3] + (1 - alpha) * paper
        tinted[:, 3] = tinted[:, 3] > 0
        return tinted

    for artist in figure.findobj():
        alpha = artist.get_alpha()
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            continue
        if isinstance(artist, Line2D):
            artist.set(alpha=None, color=tuple(tint(artist.get_color(), alpha)[0]))
        elif isinstance(artist, Patch | Collection):
            face, edge = tint(artist.get_facecolor(), alpha), tint(artist.get_edgecolor(), alpha)
            if isinstance(artist, Patch):
                artist.set(alpha=None, facecolor=tuple(face[0]), edgecolor=tuple(edge[0]))
            else:
                artist.set(alpha=None, facecolor=face, edgecolor=edge)
            artist.set_zorder(min(artist.get_zorder(), 1))  # under the curves
    return figure
