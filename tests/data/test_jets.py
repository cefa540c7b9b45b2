import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof.data import jets as jet_sample
from uqgof.datasets import jets


def test_the_built_in_jets_are_small_continuous_and_distinct():
    assert jet_sample.FILE.stat().st_size <= 2_000_000
    pooled = pd.concat(map(jets, jet_sample.CLASSES))
    assert pooled.shape == (128_000, 8)
    assert not pooled.astype(np.float32).duplicated().any()
    assert pooled["log_mass"].is_unique
    masses = {name: np.exp(jets(name)["log_mass"].median()) for name in ("w", "z", "higgs", "top")}
    assert masses == pytest.approx({"w": 80.4, "z": 91.2, "higgs": 125, "top": 173}, rel=0.05)


def test_the_built_in_jets_are_the_simulated_ones(public_data):
    whole = uqgof.read_events(public_data / "jets/higgs.parquet")
    np.testing.assert_allclose(jets("higgs"), whole[:7000], atol=1.5e-4, rtol=0)
