import numpy as np
from event_files import ETA, EVENTS, PT, VALUES, refused, same

from uqgof.data.files import read_events, write_events


def test_npy_is_a_plain_array(tmp_path):
    write_events(tmp_path / "a.npy", EVENTS)
    assert np.load(tmp_path / "a.npy").tolist() == VALUES


def test_npy_layouts(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([3, 4], dtype=">i2"))
    same(read_events(path), [[3], [4]], [0])
    np.save(path, np.array([(1.5, "a", (1, 2))], dtype=[("x", "f4"), ("tag", "U1"), ("pair", "f8", 2)]))
    same(read_events(path, "x"), [[1.5]], ["x"])
    refused(path, "used: 'pair';")
    for array, cause in [(np.ones((2, 2, 2)), "(2, 2, 2)"), ([1j], "complex"), ([{}], "pickled"), ([], "no events")]:
        np.save(path, array)
        refused(path, cause)


def test_npz_layouts(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, pt=PT, eta=ETA, seed=1)
    same(read_events(path), VALUES, ["pt", "eta"])
    np.savez(path, PT, ETA)
    same(read_events(path), VALUES, [0, 1])
    np.savez_compressed(path, train=VALUES, test=EVENTS.to_records(index=False), notes={})
    refused(path, "`key`", "'train', 'test'")
    refused(path, "no table 'tran'", "'train'", key="tran")
    same(read_events(path, key="train"), VALUES, [0, 1])
    same(read_events(path, key="test"), VALUES, ["pt", "eta"])
    np.savez(path, pt=PT, edges=[0, 1])
    refused(path, "'pt' has 3", "'edges' has 2")
    same(read_events(path, key="pt"), PT[:, None], ["pt"])
