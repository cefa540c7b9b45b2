"""Where the rows of a data frame came from: their files, their numbers in those, and the cuts that they passed."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CutFlow = list[dict[str, Any]]  # for each step its "cut", the "events" that are left, and perhaps their "weight"

_PROBED_ROWS, _PROBED_COLUMNS = 1000, 64


@dataclass(frozen=True, eq=False)
class Origin:
    files: list[str]
    sizes: list[int]  # their numbers of rows
    kept: NDArray[np.bool_]  # for each row of all files
    cut_flow: CutFlow

    def attach(self, frame: pd.DataFrame) -> None:
        """As one string, which pandas copies for free and can save as metadata."""
        bits = "" if self.kept.all() else base64.b64encode(np.packbits(self.kept).data).decode()
        checks = {str(name): _checksum(frame[name]) for name in frame.columns[:_PROBED_COLUMNS]}
        frame.attrs["origin"] = json.dumps([self.files, self.sizes, bits, self.cut_flow, len(frame), checks])

    @classmethod
    def of(cls, events: Any) -> Self | None:
        """None unless the rows are still those that were read: pandas keeps `attrs` through any cut or sorting."""
        if not isinstance(events, pd.DataFrame) or not isinstance(events.attrs.get("origin"), str):
            return None
        files, sizes, bits, cut_flow, n_rows, checks = json.loads(events.attrs["origin"])
        same = [_checksum(events[name]) == checks[str(name)] for name in events if str(name) in checks]
        if len(events) != n_rows or not same or not all(same):
            return None
        kept = np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8), count=sum(sizes)) if bits else None
        return cls(files, sizes, np.ones(n_rows, bool) if kept is None else kept.view(bool), cut_flow)

    @classmethod
    def joined(cls, origins: Sequence[Self]) -> Self:
        files, sizes = ([each for origin in origins for each in getattr(origin, name)] for name in ("files", "sizes"))
        return cls(files, sizes, np.concatenate([each.kept for each in origins]), [])

    def places(self) -> pd.DataFrame:
        """For each event its `file`, and its `row` in that, counted from 0."""
        rows, starts = np.flatnonzero(self.kept), np.cumsum([0, *self.sizes])
        files = starts.searchsorted(rows, side="right") - 1
        return pd.DataFrame({"file": np.array(self.files, object)[files], "row": rows - starts[files]})

    def in_all_rows(self, values: NDArray[Any], fill: Any) -> NDArray[Any]:
        """A value for each event, as one for each row of the files."""
        spread = np.full(len(self.kept), fill)
        spread[self.kept] = values
        return spread


def _checksum(column: pd.Series) -> int:
    probe = column.to_numpy()[:: len(column) // _PROBED_ROWS + 1]
    return zlib.crc32(repr(probe.tolist()).encode() if probe.dtype == object else probe.tobytes())
