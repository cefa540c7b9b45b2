import numpy as np

import uqgof
from uqgof.two_sample import plots


def test_before_and_after_have_the_same_bins(tmp_path, monkeypatch):
    """The weights lower the effective size, by which a plot chooses its bins."""
    counts = []
    monkeypatch.setattr(plots, "_draw_histogram", lambda cell, events, shown, bins, labels: counts.append(bins.n))
    monkeypatch.setattr("uqgof.two_sample.reweighting.page.write_page", lambda *_: None)
    monkeypatch.setattr("uqgof.two_sample.reweighting.result.MIN_PVALUE", 0.5)
    uqgof.reweight(*np.random.default_rng(0).normal([[0], [1.2]], size=(2, 4000))).save(tmp_path)
    assert counts[0] == counts[1]
