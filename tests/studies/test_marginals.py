import io

import numpy as np
import pandas as pd
import pytest
from examples import blobs

import uqgof
from uqgof import GaussianMixture

N = 2000


@pytest.mark.usefixtures("coarse", "rough_plots")
def test_the_marginal_plot_shows_the_data_over_the_fit_and_names_as_text():
    names = [r"$\frac$", "<script>"]
    model = GaussianMixture(3).fit(pd.DataFrame(blobs(N, 0), columns=names))
    data = pd.DataFrame(blobs(50_000, 1), columns=names)
    figure = uqgof.plot_marginals(model, data[names[::-1]], bins=10, n_toys=4, n_jobs=1)
    figure.savefig(io.BytesIO())
    for name, ratio_panel in zip(names, figure.axes[1::2], strict=True):
        assert ratio_panel.get_xlabel() == name
        assert np.median(abs(ratio_panel.containers[0][0].get_ydata() - 1)) < 0.15
        assert [each.get_label() for each in ratio_panel.patches] == ["fit", "gaussian 68%", "bootstrap 68%"]
