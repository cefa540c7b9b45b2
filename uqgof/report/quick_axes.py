"""Axes that look as matplotlib's do, and take less time. They have no grid and no minor ticks."""

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.transforms import Bbox


class _OneTick(Axis):
    """One tick is stamped at every place, where matplotlib would make five artists for each."""

    def draw(self, renderer: RendererBase) -> None:
        tick, formatter, is_x = self.majorTicks[0], self.get_major_formatter(), isinstance(self, XAxis)
        places, (low, high) = self.get_majorticklocs(), sorted(self.get_view_interval())
        texts = np.array(formatter.format_ticks([*places]), object)
        is_inside = abs(places.clip(low, high) - places) <= 1e-10 * (high - low)
        boxes = [self.axes.bbox]
        for label in (each for each in (tick.label1, tick.label2) if each.get_visible()):
            for place, text in zip(places[is_inside], texts[is_inside], strict=True):
                label.set_text(text)
                (label.set_x if is_x else label.set_y)(place)
                label.draw(renderer)
                boxes.append(label.get_window_extent(renderer))
        for side, line in enumerate((tick.tick1line, tick.tick2line)):
            line.set_data(*np.broadcast_arrays(places[is_inside], side)[:: 1 if is_x else -1])
            line.set_linestyle("none")
            line.draw(renderer)

        taken, point = Bbox.union(boxes), cast(float, renderer.points_to_pixels(1.0))
        self.offsetText.set_text(formatter.get_offset())
        if is_x:
            self.label.set_y(taken.y0 - self.labelpad * point)
            self.offsetText.set_y(taken.y0 - self.OFFSETTEXTPAD * point)
        else:
            self.label.set_x(taken.x0 - self.labelpad * point)
            self.offsetText.set_y(self.axes.bbox.y1 + self.OFFSETTEXTPAD * point)
        self.label.draw(renderer)
        self.offsetText.draw(renderer)


class _XAxis(_OneTick, XAxis): ...


class _YAxis(_OneTick, YAxis): ...


class QuickAxes(Axes):
    def _init_axis(self) -> None:  # the hook of matplotlib's example of a custom projection
        self.xaxis, self.yaxis = _XAxis(self, clear=False), _YAxis(self, clear=False)
        for side, axis in (("bottom", self.xaxis), ("top", self.xaxis), ("left", self.yaxis), ("right", self.yaxis)):
            self.spines[side].register_axis(axis)

    def add_patch(self, p: Any) -> Any:
        """Steps have no curves, whose extremes matplotlib would look for one by one."""
        if not isinstance(p, StepPatch):
            return super().add_patch(p)
        self.update_datalim(p.get_path().vertices)
        return self.add_artist(p)


class QuickFigure(Figure):
    def add_subplot(self, *args: Any, **kwargs: Any) -> Any:
        return super().add_subplot(*args, axes_class=QuickAxes, **kwargs)
