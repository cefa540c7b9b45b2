from functools import partial

import pandas as pd
import pytest
from disks import files_in, full_disk
from examples import Gauss

from uqgof import InputError
from uqgof.data.files import write_events
from uqgof.datasets import toy2d

TRAIN = pd.DataFrame(toy2d(400, 0), columns=["a", "b"])


@pytest.mark.parametrize("suffix", ["npy", "npz", "csv", "parquet", "h5", "root", "safetensors"])
def test_a_full_disk_keeps_the_earlier_file(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    save = Gauss().fit(TRAIN).save if suffix == "safetensors" else partial(write_events, frame=TRAIN)
    save(path)
    earlier = path.read_bytes()
    for room in (1000, len(earlier) - 10):
        with full_disk(room), pytest.raises((InputError, OSError), match=path.name):
            save(path)
    assert (files_in(tmp_path), path.read_bytes()) == ([path.name], earlier)
