from collections import Counter

import numpy as np
import pytest
import yaml

from uqgof import InputError, read_measurements

HEPDATA = """
independent_variables:
- {header: {name: x}, values: [{low: 1, high: 2}, {value: 3}, {value: 4}]}
dependent_variables:
- header: {name: s}
  values:
  - value: 10
    errors: [{label: stat, asymerror: {plus: 3, minus: -1}}, {label: Lumi, symerror: 10%}]
  - {value: '-'}
  - value: 2e1
    errors: [{label: stat, asymerror: {plus: '', minus: -4}}, {label: Lumi, symerror: 10%}]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.yaml").write_text(text, encoding="utf-8")
        return read_measurements(tmp_path / "t.yaml", **options)

    return read


def test_a_hepdata_table(read):
    (table,) = read(HEPDATA)
    assert (table.x.tolist(), table.y.tolist()) == ([1.5, 4], [10, 20])
    np.testing.assert_allclose(table.covariance, [[4 + 1, 2], [2, 4 + 4]])
    (table,) = read(HEPDATA, shifts=[])
    np.testing.assert_allclose([table.error_up**2, table.error_down**2], [[10, 4], [2, 20]])
    for text, message in (
        ("a: 1", "not a HEPData table"),
        (HEPDATA.replace("Lumi", "total"), "total and its parts"),
        (HEPDATA.replace("  values", "\tvalues"), "YAML table on line 6"),
        (HEPDATA.replace("minus", "down"), "has no 'minus'"),
    ):
        with pytest.raises(InputError, match=message):
            read(text)


@pytest.fixture
def hepdata(read):
    def hepdata(*points, **options):
        """Each point maps labels to a symmetric error, or to a pair of sides."""

        def entry(label, size):
            if isinstance(size, tuple):
                return {"label": label, "asymerror": {"plus": size[0], "minus": size[1]}}
            return {"label": label, "symerror": size}

        values = [{"value": 10, "errors": [entry(*error) for error in point.items()]} for point in points]
        table = {"independent_variables": [], "dependent_variables": [{"header": {"name": "s"}, "values": values}]}
        return read(yaml.safe_dump(table), **options)[0]

    return hepdata


UNCORRELATED = """stat stat. staterr StatErr STATERR sta. stats statistical statunc stat_unc StatMC MCstat mcstats
datastat MC_statistics sys,MC_stat BKG_MC_STAT Poisson uncor Uncorr. uncorrelated sys,uncor sysuncor uncorrsys
un-correlated non-correlated point-to-point sys,PointToPoint pt-to-pt p2p ptp bin-by-bin bin-to-bin sys,type_A
sys syst. sys_1 error statistic unfoldstat jesuncorr independent sys,indep. random random_error counting
statonly ucorr nocorr no_correlation"""


CORRELATED = """final_state_radiation FinalState stability static_field muon_station status thermostat
uncorrected_energy EG_SCALE_ZEESTAT JES_EffectiveNP_Statistical1 sys,lumi sys_lumi systJES syst_scale sys,cor
syscorr stat,correlated bin-to-bin_correlated scale_unc sys,total_efficiency sys,type_B
model_independent random_cone no_correction overall overall_normalisation"""


@pytest.mark.parametrize(("labels", "expected"), [(UNCORRELATED, 3**-0.5), (CORRELATED, 1)], ids=["own", "shared"])
def test_a_label_decides_whether_an_error_averages_down(hepdata, labels, expected):
    def error_of_mean(label):
        return np.linalg.inv(hepdata(*[{label: 1, "sys,uncor,small": 0.01}] * 3).covariance).sum() ** -0.5

    assert [label for label in labels.split() if abs(error_of_mean(label) - expected) > 1e-3] == []


def test_what_was_assumed_of_a_label_is_said(hepdata):
    errors = {"stat": 1, "sys": 2, "JES": 4, "sys,cor": 8}
    assert hepdata(errors).source.endswith("assumed uncorrelated: 'sys'; assumed fully correlated: 'JES'")
    assert "assumed" not in hepdata(errors, shifts=["JES"]).source


@pytest.mark.parametrize(
    ("errors", "variance", "shared"),
    [
        ({"stat": 3, "sys": 4, "sys,Total": 5}, 25, 0),
        ({"stat": 3, "sys,jes": 4, "sys,Total": 5}, 25, 16),
        ({"stat": 0.52, "sys,total": 0.55, "lumi": 0.15}, 0.5954, 0.0225),
        ({"stat": 0.3, "sys,total": 0.4, "sys,lumi": 0.2}, 0.29, 0.04),
        ({"stat": 0.05, "sys,total": 0.06, "sys,lumi": 0.02}, 0.0065, 0.0004),
        ({"stat": 3, "sys,total": 4, "lumi": 4}, 41, 16),
        ({"stat": 1, "sys": 5, "lumi": 3, "theory": 4}, 51, 25),
        ({"stat": 1, "sys,lumi": 3, "sys,theory": 4, "sys,Total": 5}, 26, 25),
        *(({"stat": 3, "sys": 4, label: 5}, 25, 0) for label in ("sum", "comb", "full", "overall", "error", None)),
        ({"stat": 3, "sys": 4, "overall": 5, "lumi": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "overall": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "overall normalisation": 5}, 50, 25),
        ({"stat": 3, "bkg": 4, "comb. bkg": 5}, 50, 41),
        ({"stat": 3, "error": 4}, 25, 0),
        ({"stat": 12, "a": 3, "b": 4, "sys": 5, "error": 13}, 169, 25),
        ({"stat": 3, "JES": 4, "Total uncertainty": 5}, 25, 16),
        ({"stat": 3, "sys": 4, "stat+sys": 5, "lumi": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "total": 5, "lumi": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "toterr": 5}, 25, 0),
        ({"stat": 3, "total": 5}, 25, 0),
        ({"stat": 9, "total": 10}, 100, 0),
        ({"total": 5}, 25, 0),
        ({"stat": 1, "sys,a": 3, "sys,b": 4, "sys,Total": 5}, 26, 25),
        ({"stat": 1, "a": 3, "b": 4, "sys": 5}, 26, 25),
        ({"stat": 1, "a": 3, "b": 4, "sys": 2}, 30, 25),
        ({"stat": 1, "a": 3, "MC stat": 4, "TotalSyst": 5, "lumi": 2}, 30, 13),
        ({"stat": 12, "a": 3, "b": 4, "Total systematic": 5, "Total": 13}, 169, 25),
        ({"stat": 1, "JES a": 3, "JES b": 4, "JES total": 5, "model": 2}, 30, 29),
        ({"stat": 1, "sys,uncor": 2, "a": 3, "b": 4, "total correlated": 5}, 30, 25),
        ({"stat": 1, "a": 3, "sys,total": 5}, 26, 9),
        ({"stat": 3, "sys,Total": 4}, 25, 0),
        ({"stat": 3, "sys,Total": 3}, 18, 0),
        ({"stat": 3, "sys,Total": 3, "lumi": 0.1}, 18.01, 0.01),
        ({"total stat": 3, "total sys": 4}, 25, 0),
        ({"stat": 0.2, "sys": 0.2, "sys,Total": 0.3}, 0.09, 0),
        ({"stat": 1, "a": 0.1, "b": 0.1, "sys,Total": 0.1}, 1.02, 0.02),
        ({"stat": "12%", "a": "3.1%", "b": "4.2%", "sys,total": "5.3%"}, 1.7209, 0.2809),
        ({"stat": 12, "sys": (5, -9), "total": (13, -15)}, 196, 0),
    ],
    ids=str,
)
def test_a_total_and_its_parts_count_once(hepdata, errors, variance, shared):
    np.testing.assert_allclose(hepdata(errors, errors).covariance[0], [variance, shared])


@pytest.mark.parametrize(
    "errors",
    [
        {"stat": 3, "sys,lumi": 4, "sys,Total": 5},
        {"stat": 0.52, "sys,jes": 0.15, "sys,total": 0.55},
        {"stat": 1, "a": 0.52, "b": 0.15, "sys": 0.55},
        {"stat": 1, "a": 5.0, "b": 0.01, "sys": 5.0},
        {"stat": 0.52, "sys": 0.15, "overall": 0.55},
    ],
    ids=str,
)
def test_an_agreement_that_may_be_chance_is_refused(hepdata, errors):
    with pytest.raises(InputError, match="remove it if it is their total, or else label it"):
        hepdata(errors, errors)


def test_points_with_only_shared_errors_are_refused_with_the_assumption(hepdata):
    errors = {"sys,a": 3, "sys,b": 4, "sys,Total": 5}
    with pytest.raises(InputError, match=r"'sys,a', 'sys,b' are taken as fully correlated.*shifts="):
        hepdata(errors, errors, errors)
    assert hepdata(errors).error.tolist() == [5]
    assert hepdata(errors, errors, errors, shifts=[]).error.tolist() == [5, 5, 5]


def random_table(rng):
    """The errors as a paper would list them, and each point's true total error."""
    n_points, n_sources = round(20 ** rng.random()), rng.integers(1, 5)

    def draw(size=1.0):
        return size * rng.lognormal(0, 0.6) * rng.lognormal(0, 0.3, n_points)

    def summed(*parts):
        return np.linalg.norm(parts, axis=0)

    stat, lumi = draw(), draw(0.4) * rng.integers(2)
    sources = {f"sys,{name}": draw(n_sources**-0.5) for name in ("jes", "model", "trigger", "fit")[:n_sources]}
    sys = summed(*sources.values())
    layouts = [
        sources,
        {"sys": sys},
        {"sys,total": sys},
        {"sys": sys, rng.choice(["total", "sys,Total", "sum", "overall", "error"]).item(): summed(stat, sys)},
        {**sources, "sys,total": summed(sys, lumi * rng.integers(2))},
        {**sources, "sys,total": sys, "total": summed(stat, sys, lumi * rng.integers(2))},
        {**sources, "sys,Total": summed(stat, sys, lumi)},
        {**dict([*sources.items()][1:]), "sys,total": sys},
        {**dict([*sources.items()][1:]), "sys": sources["sys,jes"]},
    ]
    errors = {"stat": stat, **layouts[rng.integers(len(layouts))], **({"lumi": lumi} if lumi.any() else {})}
    points = [{label: f"{sizes[row]:.1e}" for label, sizes in errors.items()} for row in range(n_points)]
    return points, summed(stat, sys, lumi)


def test_random_tables_are_read_right_or_refused(hepdata):
    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(100):
        points, truth = random_table(rng)
        try:
            error = hepdata(*points).error.numpy()
        except InputError:
            outcomes["refused"] += 1
            continue
        assert (error > [max(map(float, point.values())) - 1e-9 for point in points]).all()
        outcomes["right" if np.allclose(error, truth, rtol=0.05) else "wrong"] += 1  # two digits are good to 5%
    assert outcomes["wrong"] == 0, outcomes
    assert outcomes["refused"] <= 10, outcomes


def test_a_total_stands_in_where_its_parts_are_missing(hepdata):
    table = hepdata({"stat": 3, "sys": 4, "total": 5}, {"total": 7}, {"stat": 6, "sys": 8})
    np.testing.assert_allclose(table.error, [5, 7, 10])
    with pytest.raises(InputError, match="'total' is the total of"):
        hepdata({"stat": 3, "sys": 4, "total": 5}, shifts="total")


def test_a_hepdata_variable_may_be_named_by_a_number(read):
    variables = [
        {"header": {"name": name}, "values": [{"value": value, "errors": [{"symerror": 1}]}]}
        for name, value in (("1", 5), ("0", 6))
    ]
    assert read(yaml.safe_dump({"dependent_variables": variables}), y="1")[0].y.item() == 5


def test_the_h1_table(public_data):
    (table,) = read_measurements(public_data / "tension/hepdata_ins1496981_data1.yaml")
    assert table.x.tolist() == [5.75, 9, 14, 21, 30, 42.5]
    assert table.y[:2].tolist() == [1500, 438]
    own = [1.97, 1.00, 1.26]
    first = np.array([-0.66, 1.14, 1.085, -3.41, 0.325, 0.38, 2.5, 0.5, 0.42])
    second = np.array([-2.98, 2.49, -8.615, 6.64, 0.48, 0.265, 2.5, 0.5, 0.8])
    expected = [15**2 * (np.sum(np.square(own)) + first @ first), 15 * 4.38 * first @ second]
    np.testing.assert_allclose(table.covariance[0, :2], expected)
