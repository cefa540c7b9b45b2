"""What the tests of the file formats share."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from uqgof.data.files import read_events
from uqgof.data.formats.table import connect
from uqgof.errors import InputError

VALUES = [[10.5, -1.25], [1234.5, 0.5], [7.0, 2.0]]
EVENTS = pd.DataFrame(VALUES, columns=["pt", "eta"])
PT, ETA = np.array(VALUES).T


def same(frame, values, labels):
    assert frame.columns.tolist() == labels
    assert frame.to_numpy().tolist() == np.asarray(values).tolist()
    assert (frame.dtypes == np.float64).all()
    assert frame.index.tolist() == list(range(len(values)))


def refused(path, *words, **options):
    with pytest.raises(InputError) as caught:
        read_events(path, **options)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    for word in words:
        assert word in message.removeprefix(str(path))


@pytest.fixture(scope="module", autouse=True)
def one_database():
    """Starting DuckDB takes as long as reading a small file, so a module that imports this starts it once."""
    with connect() as database, patch("duckdb.connect", lambda config: database.cursor()):
        yield
