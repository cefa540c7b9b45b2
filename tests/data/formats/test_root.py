import awkward
import numpy as np
import pytest
import uproot
from event_files import ETA, PT, VALUES, refused, same

from uqgof.data.files import read_events


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
def test_root_layouts(tmp_path, kind):
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        file["histogram"] = np.histogram(PT)
        getattr(file, kind)("signal", {"pt": PT, "eta": ETA.astype("f4")})
    same(read_events(path)[["pt", "eta"]], VALUES, ["pt", "eta"])
    with uproot.update(path) as file:
        getattr(file, kind)("folder/background", {"pt": PT, "pair": np.array(VALUES)})
    refused(path, "'signal', 'folder/background'")
    same(read_events(path, "pair", key="folder/background"), VALUES, ["pair[0]", "pair[1]"])
    same(read_events(f"{path}:folder/background", "pair[1]"), ETA[:, None], ["pair[1]"])
    refused(f"{path}:signal", "'signal'", "'other'", key="other")
    refused(path, "no column 'pt*2'", key="signal", columns="pt*2")
    same(read_events(path, "pt", key="folder/background"), PT[:, None], ["pt"])


def test_root_struct_members(tmp_path):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mkrntuple("events", {"mu": awkward.zip({"pt": PT, "eta": ETA}), "jets": awkward.Array([[1], [], [2]])})
    same(read_events(path, ["mu.pt", "mu.eta"]), VALUES, ["mu.pt", "mu.eta"])
    refused(path, "jagged", "'jets'")


def test_root_leaf_lists(tmp_path, monkeypatch):
    # uproot writes no leaf list, so the two floats of `mu[2]/F` are given the interpretation of `pt/F:eta/F`.
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mktree("events", {"mu": np.dtype(("f4", 2))}).extend({"mu": np.float32(VALUES)})
    monkeypatch.setattr(uproot.TBranch, "interpretation", uproot.AsDtype([("pt", ">f4"), ("eta", ">f4")]))
    same(read_events(path), VALUES, ["mu.pt", "mu.eta"])


def test_public_root_files(public_data):
    assert read_events(public_data / "cms/uproot-Zmumu.root", "M").iloc[0, 0] == pytest.approx(82.4626915551)
    assert set(read_events(public_data / "cms/uproot-Zmumu.root", "Type").Type) == {"GG", "GT", "TT"}
    muons = public_data / "cms/muons_rntuple.root"
    assert read_events(muons, "nMuon")["nMuon"].tolist()[:4] == [2, 2, 1, 4]
    refused(muons, "jagged", "'Muon_pt'", "'nMuon'", columns="Muon_pt")
    refused(muons, "nearest are 'nMuon'", columns="nMuons")
