import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from uqgof.report.quick_axes import QuickFigure


def pixels(kind, scale, edges):
    figure = kind((4, 3))
    figure.subplots_adjust(0.3, 0.3)
    axes = figure.subplots()
    axes.stairs([3e7, np.nan, 1e9], edges, baseline=None)
    axes.set(xlabel="two\nlines", ylabel="Events", yscale=scale)
    axes.minorticks_off()
    if scale == "log":
        axes.set_xticks(edges, ["a", "a long name", "$", "d"], rotation=90, parse_math=False)
        axes.yaxis.set_major_formatter("{x:g}")
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.parametrize(("scale", "edges"), [("linear", 1e6 + np.arange(4)), ("log", np.arange(4))])
def test_they_look_as_matplotlibs_do(scale, edges):
    np.testing.assert_array_equal(pixels(QuickFigure, scale, edges), pixels(Figure, scale, edges))
