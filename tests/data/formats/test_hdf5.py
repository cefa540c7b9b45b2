import h5py
import numpy as np
import pytest
from event_files import ETA, EVENTS, PT, VALUES, refused, same

from uqgof.data.files import read_events


def test_hdf5_layouts(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["run/jets/pt"], file["run/jets/eta"] = PT, ETA
    same(read_events(path, ["pt", "eta"]), VALUES, ["pt", "eta"])
    with h5py.File(path, "a") as file:
        file["matrix"], file["compound"] = VALUES, EVENTS.to_records(index=False)
    refused(path, "'compound', 'matrix', 'run/jets'")
    same(read_events(path, key="matrix"), VALUES, [0, 1])
    same(read_events(path, key="compound"), VALUES, ["pt", "eta"])
    same(read_events(path, "pt", key="/run/jets"), PT[:, None], ["pt"])


@pytest.mark.parametrize(("layout", "dataset"), [("fixed", "block0_values"), ("table", "table")])
def test_hdf5_in_the_layout_of_pandas_is_refused(tmp_path, layout, dataset):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file[f"df/{dataset}"], file["df/_i_table/index/sorted"], file["other"] = VALUES, VALUES, VALUES
        file["df"].attrs["pandas_type"] = "frame"
    refused(path, f"{layout} layout", "to_parquet")
    refused(path, f"{layout} layout", key="df")
    same(read_events(path, key="other"), VALUES, [0, 1])


def test_hdf5_links_are_followed(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["eta"] = ETA
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["jets/pt"] = PT
        file["jets/eta"], file["jets/hard"] = h5py.ExternalLink("other.h5", "eta"), file["jets/pt"]
        file["jets/soft"], file["latest"] = h5py.SoftLink("/jets/pt"), h5py.SoftLink("/jets")
        file["jets/up"] = h5py.SoftLink("/")
    for key in (None, "latest"):
        same(read_events(path, key=key), np.c_[ETA, PT, PT, PT], ["eta", "hard", "pt", "soft"])
    (tmp_path / "other.h5").unlink()
    refused(path, "'jets/eta'", "other.h5", "missing")
    same(read_events(path, "pt"), PT[:, None], ["pt"])


def test_hdf5_virtual_datasets_need_their_sources(tmp_path):
    for name, rows in (("a.h5", 3), ("gap.h5", 4)):
        layout = h5py.VirtualLayout((rows, 2), "f8")
        layout[:3] = h5py.VirtualSource("part.h5", "values", (3, 2))
        with h5py.File(tmp_path / name, "w") as file:
            file.create_virtual_dataset("events", layout)
    refused(tmp_path / "a.h5", "part.h5", "missing")
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["renamed"] = VALUES
    refused(tmp_path / "a.h5", "part.h5:values", "missing")
    with h5py.File(tmp_path / "part.h5", "a") as file:
        file["values"] = VALUES
    same(read_events(tmp_path / "a.h5"), VALUES, [0, 1])
    refused(tmp_path / "gap.h5", "has no source")


def test_hdf5_packed_values(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["t"], file["u"] = np.int16([2, -1, 4, 6]), np.float32([1, 2, -999.9, 4])
        file["t"].attrs.update(scale_factor=[0.5], add_offset=100, _FillValue=np.int16(-1))
        file["u"].attrs["missing_value"] = [-999.9, -888]
    refused(path, "column 't'", "row 2")
    same(read_events(path, drop_invalid=True), [[101, 1], [103, 4]], ["t", "u"])


def test_hdf5_missing_filter_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        packed = file.create_dataset("x", (3,), "f8", chunks=(3,), compression=32001, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0,), b"packed")
    refused(path, "filter", "Blosc")
