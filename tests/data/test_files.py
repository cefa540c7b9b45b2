import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from event_files import (
    EVENTS,
    PT,
    VALUES,
    one_database,  # noqa: F401
    refused,
    same,
)

from uqgof.data.files import check_writable, read_events, write_events
from uqgof.data.origin import Origin
from uqgof.errors import InputError

NAMED = [".npz", ".csv", ".parquet", ".h5", ".hdf5", ".root"]
WRITABLE = [".npy", *NAMED]


@pytest.mark.parametrize("suffix", WRITABLE)
def test_values_round_trip_exactly_without_names(tmp_path, suffix):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 12)) * 10.0 ** rng.integers(-300, 300, size=(20, 12))
    values[0] = range(12)
    path = tmp_path / f"events{suffix.upper()}"
    write_events(path, pd.DataFrame(values))
    same(read_events(path), values, list(range(12)))
    same(read_events(path, [11, "2"]), values[:, [11, 2]], [11, 2])
    refused(path, "0 to 11", columns=[12])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", NAMED)
def test_awkward_names_stay_text(tmp_path, suffix):
    names = ["#n", "<script>", 'a"b', "=1+1", "'=2", "$x_1$", "p T, η", "file", "2011", "nan", "x*", "a/b", "[red]"]
    values = np.arange(26.0).reshape(2, 13)
    path = tmp_path / f"events{suffix}"
    write_events(path, pd.DataFrame(values, columns=names))
    same(read_events(path), values, names)
    same(read_events(path, ["=1+1", 'a"b']), values[:, [3, 2]], ["=1+1", 'a"b'])


@pytest.mark.parametrize("suffix", NAMED)
def test_awkward_paths_are_literal(tmp_path, suffix):
    folder = tmp_path / "pt=1" / "é, 'q' \"r\" a.root:b"
    write_events(folder / f"a1x{suffix}", EVENTS * 2)
    write_events(folder / f"a[1]*{suffix}", EVENTS)
    same(read_events(folder / f"a[1]*{suffix}"), VALUES, ["pt", "eta"])


@pytest.mark.parametrize(("file", "names"), [("a.parquet", ["m", "M"]), ("a.root", ["x[2]", "y"])])
def test_names_that_a_format_would_change_are_refused(tmp_path, file, names):
    with pytest.raises(InputError, match="cannot keep the names"):
        write_events(tmp_path / file, EVENTS.set_axis(names, axis="columns"))
    assert not list(tmp_path.iterdir())


def test_check_writable(tmp_path):
    check_writable(tmp_path / "new" / "a.ROOT")
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    for name, cause in [("a.xlsx", r"\.parquet"), ("file/a.csv", "not a folder"), ("folder.csv", "is a folder")]:
        with pytest.raises(InputError, match=cause):
            check_writable(tmp_path / name)


@pytest.mark.parametrize("suffix", NAMED)
def test_invalid_values_in_every_format(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_events(path, pd.DataFrame({"a": [1, 2, np.inf], "b": [1, np.nan, 3], "c": np.nan}))
    refused(path, "column 'b'", "row 2", columns=["a", "b"])
    refused(path, "column 'c'", "no row is complete", drop_invalid=True)
    same(read_events(path, ["a", "b"], drop_invalid=True), [[1, 1]], ["a", "b"])


def test_a_path_with_a_colon_is_literal_if_it_exists(tmp_path):
    write_events(tmp_path / "a.root", EVENTS * 2)
    write_events(tmp_path / "a.root:events" / "b.csv", EVENTS)
    same(read_events(tmp_path / "a.root:events"), VALUES, ["pt", "eta"])


@pytest.mark.parametrize("suffix", WRITABLE)
def test_damaged_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    refused(path, "no such file")
    write_events(path, EVENTS)
    whole = path.read_bytes()
    path.write_bytes(whole[: {".csv": -5, ".root": 900}.get(suffix, len(whole) // 2)])
    refused(path)
    path.write_bytes(b"")
    refused(path, "empty")
    path.write_bytes(bytes(range(255, 0, -1)) * 4)
    refused(path)


def test_a_folder_is_one_table(tmp_path):
    for name, rows in (("b.npz", VALUES[1:]), ("c.npz", np.zeros((0, 2))), ("a.npz", VALUES[:1])):
        np.savez(tmp_path / name, embeddings=np.float32(rows), labels=np.zeros(len(rows)))
    for name in ("README.txt", "._a.npz", "settings.json"):
        (tmp_path / name).write_text("no events")
    same(read_events(tmp_path, key="embeddings"), VALUES, [0, 1])
    np.savez(tmp_path / "d.npz", embeddings=np.ones((2, 3)))
    with pytest.raises(InputError, match=r"d\.npz: its columns are '0', '1', '2', but those of a\.npz"):
        read_events(tmp_path, [0], key="embeddings")
    write_events(tmp_path / "e.npy", EVENTS)
    refused(tmp_path, "several kinds", "'a.npz', 'e.npy'")


def test_the_files_of_a_folder_are_matched_by_name_and_blamed_by_name(tmp_path):
    write_events(tmp_path / "a.h5", EVENTS[:1])
    write_events(tmp_path / "b.h5", EVENTS[["eta", "pt"]].replace(10.5, np.nan))
    with pytest.raises(InputError, match=r"b\.h5: column 'pt' .* in row 1;"):
        read_events(tmp_path)
    same(frame := read_events(tmp_path, drop_invalid=True), VALUES, ["pt", "eta"])
    assert np.flatnonzero(~Origin.of(frame).kept).tolist() == [1]
    write_events(tmp_path / "c.h5", EVENTS.assign(phi=1))
    with pytest.raises(InputError, match=r"c\.h5: its columns are 'pt', 'eta', 'phi'"):
        read_events(tmp_path)
    assert len(read_events(tmp_path, "eta")) == 7


def test_letter_case_may_differ_between_the_files_of_a_folder(tmp_path):
    write_events(tmp_path / "a.csv", EVENTS[:1])
    write_events(tmp_path / "b.csv", EVENTS[["eta", "pt"]][1:].rename(columns=str.upper))
    same(read_events(tmp_path), VALUES, ["pt", "eta"])


@pytest.mark.parametrize("copy", ["a.csv.gz", "link.csv", "sorted.tsv", "a.parquet"])
def test_a_file_that_is_in_a_folder_twice_is_refused(tmp_path, copy):
    write_events(tmp_path / "a.csv", EVENTS)
    if copy == "link.csv":
        (tmp_path / copy).symlink_to("a.csv")
    elif copy == "a.parquet":
        write_events(tmp_path / copy, EVENTS)
    else:
        EVENTS.sort_values("pt")[["eta", "pt"]].to_csv(tmp_path / copy, sep="\t")
    refused(tmp_path, "a.csv", copy)


def test_files_with_the_same_values_in_other_rows_are_no_copies(tmp_path):
    write_events(tmp_path / "a.npz", EVENTS)
    write_events(tmp_path / "b.npz", EVENTS.assign(pt=PT[::-1]))
    assert len(read_events(tmp_path, "eta")) == len(read_events(tmp_path)) == 6


def test_what_is_too_large_is_refused_unread(tmp_path):
    def sparse(name, shape):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("events", shape, "f8", chunks=True)
        return tmp_path / name

    refused(sparse("a.h5", (10**12,)), "1,000,000,000,000 events", "fewer")
    refused(sparse("a.h5", (4, 10**6)), "1,000,000 columns", "transpose")
    for name in ("a.h5", "b.h5"):
        sparse(name, (2 * 10**8, 4))
    refused(tmp_path, "400,000,000 events of 4")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 4)})
    refused(tmp_path / "a.npz", "fewer")


def test_other_things_than_event_files(tmp_path):
    refused(tmp_path, "folder")
    zipfile.ZipFile(tmp_path / "a.xlsx", "w").close()
    refused(tmp_path / "a.xlsx", "unknown file type", ".parquet")
