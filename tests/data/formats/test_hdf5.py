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


@pytest.mark.parametrize("end", [3, h5py.h5s.UNLIMITED])
def test_hdf5_gaps_in_a_virtual_dataset_that_can_grow(tmp_path, end):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file.create_dataset("x", data=PT, maxshape=(None,))
    for start in (0, 1):
        layout = h5py.VirtualLayout((start + 3,), "f8", maxshape=(None,))
        source = h5py.VirtualSource("part.h5", "x", (3,), maxshape=(None,))
        layout[start : start + end if end == 3 else end] = source[:end]
        with h5py.File(tmp_path / f"{start}.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
    same(read_events(tmp_path / "0.h5"), PT[:, None], ["x"])
    refused(tmp_path / "1.h5", "has no source")


def test_hdf5_virtual_datasets_are_unpacked_as_their_sources(tmp_path):
    layout = h5py.VirtualLayout((4,), "i2")
    with h5py.File(parts := tmp_path / "parts.h5", "w") as file:
        for start, name in ((0, "a"), (2, "b")):
            file[name] = np.int16([start, -1])
            file[name].attrs.update(scale_factor=0.5, add_offset=100, _FillValue=-1)
            layout[start : start + 2] = h5py.VirtualSource(file[name])
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    same(read_events(path, drop_invalid=True), [[100], [101]], ["x"])
    with h5py.File(path, "a") as file:
        file["x"].attrs.update(scale_factor=0.5, add_offset=100, _FillValue=-1)
    same(read_events(path, drop_invalid=True), [[100], [101]], ["x"])
    with h5py.File(parts, "a") as file:
        file["b"].attrs["scale_factor"] = 2
    refused(path, "'x'", "differ in scale_factor")


def test_hdf5_a_dimension_of_netcdf_is_no_column(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["pt"], file["eta"] = PT, ETA
        file["eta"].make_scale("eta")
        file.create_dataset("n", (3,), "f4").make_scale("This is a netCDF dimension but not a netCDF variable.   3")
    same(read_events(path), np.c_[ETA, PT], ["eta", "pt"])


@pytest.mark.parametrize("mark", ["none", "", np.bytes_("n/a"), h5py.Empty("f8"), []])
def test_hdf5_marks_that_are_no_numbers_mark_nothing(tmp_path, mark):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["matrix"], file["compound"] = VALUES, EVENTS.to_records(index=False)
        for dataset in file.values():
            dataset.attrs.update(missing_value=mark, _FillValue=mark)
    same(read_events(path, key="matrix"), VALUES, [0, 1])
    same(read_events(path, key="compound"), VALUES, ["pt", "eta"])
    with h5py.File(path, "a") as file:
        file["matrix"].attrs["missing_value"] = np.bytes_("7")
    refused(path, "row 3", key="matrix")
