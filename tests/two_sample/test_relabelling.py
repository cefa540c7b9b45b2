import numpy as np
import pytest
import torch
from examples import normal

from uqgof.data.sample import as_sample
from uqgof.engine.nuisances import Nuisances
from uqgof.two_sample.features import all_families
from uqgof.two_sample.pool import Pool
from uqgof.two_sample.relabelling import permutations
from uqgof.two_sample.weighted import Pairing, multipliers

BUNDLED = pytest.mark.parametrize("most_bundles", [2**14, 2**10])


@BUNDLED
def test_permutations_have_the_variance_of_a_draw_without_replacement(monkeypatch, most_bundles):
    monkeypatch.setattr("uqgof.two_sample.relabelling.MOST_BUNDLES", most_bundles)
    pool = Pool(as_sample(normal(2700, 0)), as_sample(normal(900, 1)))
    families = all_families(pool)
    relabelling, values = permutations(pool, families), torch.cat([each(pool.points) for each in families])
    expected = 900 * 2700 / 3600 * values.var(1)
    found, bulk = relabelling.sums(relabelling.draw(1500, np.random.default_rng(0))), expected > 5
    assert len(relabelling.terms) == pytest.approx(min(3600, most_bundles), abs=4)
    torch.testing.assert_close(found.square().mean(0)[bulk], expected[bulk], rtol=0.25, atol=0)
    excess = values[:, pool.is_data].sum(1) - values.sum(1) / 4
    torch.testing.assert_close(relabelling.observed, excess, rtol=0.01, atol=0.2)


@BUNDLED
def test_with_weights_the_sums_scatter_between_samples_as_the_multipliers_say(monkeypatch, most_bundles):
    monkeypatch.setattr("uqgof.two_sample.relabelling.MOST_BUNDLES", most_bundles)

    def pulls(seed):
        train = normal(3000, seed) - 0.7
        weights = np.exp(0.7 * train + 0.5 * normal(3000, 100 + seed))
        pool = Pool(as_sample(train, weights=weights), as_sample(normal(1500, 200 + seed)))
        relabelling = multipliers(pool, all_families(pool), Pairing.of(pool), Nuisances())
        variances = relabelling.terms.square().sum(0)
        return (relabelling.observed / variances.sqrt())[variances > 5]

    assert torch.cat([*map(pulls, range(25))]).square().mean() == pytest.approx(1, abs=0.2)
