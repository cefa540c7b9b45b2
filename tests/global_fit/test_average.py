import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import uqgof
from uqgof import InputError, Measurements, average, read_measurements, theories
from uqgof.global_fit.recommended.leave_out import disagreement
from uqgof.global_fit.recommended.linear_model import LinearModel
from uqgof.global_fit.recommended.posterior import posterior
from uqgof.global_fit.tension import TensionReport

AGREEING = [0.3, -0.5, 0.9, -1.1, 0.4]


def model_of(values, errors, size=1):
    return LinearModel.of(np.c_[1 / errors, values / errors], [size] * (len(values) // size), np.empty((0, 2)), 1)


@pytest.mark.parametrize("kind", ["outlier", "doubled"])
def test_the_interval_covers_where_the_weighted_mean_does_not(kind):
    """With 150 trials the rate has an error of 4%. `experiments/averages.py` has the full study."""
    rng, covered = np.random.default_rng(0), []
    for errors in np.exp2(rng.uniform(-1, 1, (150, 10))):
        values = rng.normal(0, errors * (2 if kind == "doubled" else 1))
        values[0] += (kind == "outlier") * rng.uniform(3, 10) * errors[0]
        model = model_of(values, errors)
        normals, plain = posterior(model, disagreement(model)).normals, values @ errors**-2 / np.linalg.norm(1 / errors)
        covered.append([abs(normals.mean[0]) < normals.sigmas().item(), abs(plain) < 1])
    recommended, weighted = np.mean(covered, 0)
    assert weighted < 0.5
    assert 0.57 < recommended < 0.83


@pytest.mark.parametrize("size", [1, 4])
def test_the_pvalues_allow_for_the_number_of_units(size):
    def alarms(offset, trials):
        draws = np.random.default_rng(0).normal(size=(trials, 8 * size)) + offset * (np.arange(8 * size) < size)
        return np.mean([disagreement(model_of(each, np.ones(8 * size), size)).pvalues.min() <= 0.05 for each in draws])

    assert 0.015 < alarms(0, 300) < 0.09  # three errors around 5%
    assert alarms(5 / size**0.5, 20) > 0.8


@pytest.mark.parametrize("far", [9, 1e3, 1e9])
def test_an_outlier_is_named_and_cannot_drag_the_value(far):
    result = average(pd.Series([*AGREEING, far], [*"ABCDEF"]), 1)
    assert (result.outliers, result.camps) == (["F"], [])
    assert result.value == pytest.approx(0, abs=0.1)
    assert 1 < result.error * 5**0.5 < 1.25
    assert result.reason.startswith("F disagrees")
    assert result.weighted_mean.value == pytest.approx(far / 6)
    assert result.disagreement["pvalue"][:5].min() > 0.5  # they are not blamed for it


def test_vague_measurements_cannot_decide_between_two_precise_ones():
    result = average([0, 20, 30, -50, 90, -110, 40], [1, 1, *[100] * 5], names=[*"ABCDEFG"])
    assert result.interval(0.95)[0] < 0 < 20 < result.interval(0.95)[1]
    assert result.value == pytest.approx(10, abs=2)
    assert result.outliers == []
    assert result.reason.startswith(("A and B disagree", "B and A disagree"))


@pytest.mark.parametrize("n_vague", [1, 5])
def test_vague_measurements_that_agree_do_not_drag_a_precise_one(n_vague):
    result = average([0, *[4000] * n_vague], [1, *[1e4] * n_vague])
    assert abs(result.value) < 2  # of the precise one's errors


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_units_in_which_a_variance_is_no_number_are_refused(unit):
    with pytest.raises(InputError, match="other units"):
        average([unit, 2 * unit], unit)


def test_the_result_follows_the_units_and_the_order():
    values, errors = np.array([*AGREEING, 4]), np.linspace(0.7, 1.3, 6)
    plain, other = average(values, errors), average(1e-30 * (1e4 - values[::-1]), 1e-30 * errors[::-1])
    assert (1e4 - 1e30 * other.value, 1e30 * other.error) == pytest.approx((plain.value, plain.error), rel=1e-6)


def test_fewer_than_five_have_no_outlier_and_get_students_interval():
    result = average([0, 0, 0, 100], 1)
    assert result.outliers == []
    assert "outlier cannot be identified" in result.reason
    assert result.interval(0.95) == pytest.approx(stats.t(3, 25, 25).interval(0.95), rel=0.03)
    assert average([0, 10], [0.1, 1]).interval(0.95)[1] > 10
    assert average(3, 2).interval() == pytest.approx((1, 5))


def test_two_camps_are_given_and_spanned_but_a_wide_scatter_is_none():
    result = average([*AGREEING, 10.5, 9.5, 10], 1, names=[*"ABCDEFGH"])
    assert [camp.names for camp in result.camps] == [[*"ABCDE"], [*"FGH"]]
    np.testing.assert_allclose([camp[:2] for camp in result.camps], [[0, 5**-0.5], [10, 3**-0.5]], atol=0.1)
    assert result.interval()[0] < 0 < 10 < result.interval()[1]
    assert (result.outliers, "two camps" in result.reason) == ([], True)
    scattered = average(np.linspace(0, 14, 8), 1)
    assert (scattered.camps, scattered.outliers) == ([], [])
    assert scattered.error == pytest.approx(stats.sem(np.linspace(0, 14, 8)), rel=0.1)


def test_a_common_error_is_the_same_as_a_covariance_or_a_source_and_is_not_averaged_away():
    values = [*AGREEING, 9]
    plain = average(values, 1)
    for result in (average(values, covariance=np.eye(6) + 4), average(values, 1, shifts={"all": 2})):
        assert (result.value, result.outliers) == (pytest.approx(plain.value), ["point 6"])
        assert result.error == pytest.approx(np.hypot(plain.error, 2), rel=0.02)


def test_asymmetric_errors_count_on_the_side_that_faces_the_average():
    result = average([0, 3], error_up=[1, 10], error_down=[10, 1])
    assert (result.value, result.error) == pytest.approx((1.5, average([0, 3], 1).error))


def test_bad_arguments_are_refused():
    for call, message in (
        (lambda: average([1, 2]), "give its errors"),
        (lambda: average([], 1), "list of values"),
        (lambda: average([1, 2], 1, names=["A"]), "1 labels for 2"),
        (lambda: average(Measurements(None, [1, 2], 1), 1), "bring their own"),
        (lambda: average([1, 2], 1).interval(95), "between 0 and 1"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_each_set_is_compared_with_a_fit_to_the_rest():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 10)
    ys = [rng.normal(3 * np.exp(-rate * x), 0.05) for rate in (1, 1, 1.5, 1, 1)]
    sets = [Measurements(x, y, 0.05, relative={"all": 0.02}, name=name) for name, y in zip("ABCDE", ys, strict=True)]
    fit = uqgof.LikelihoodMixture(lambda x, p: p[0] * (-p[1] * x).exp(), [1, 1], 1).fit(sets)
    report = TensionReport(fit.solution, fit)

    def direct(chosen):
        fit = optimize.least_squares(lambda p: (np.array(chosen) - p[0] * np.exp(-p[1] * x)).ravel() / 0.05, [3, 1])
        return fit.x, 2 * fit.cost, np.linalg.inv(fit.jac.T @ fit.jac)

    table, (whole, chi2, _), (rest, rest_chi2, covariance) = report.disagreement, direct(ys), direct(ys[:2] + ys[3:])
    shifts = [direct(ys[:k] + ys[k + 1 :])[0] - whole for k in range(5)]
    np.testing.assert_allclose(table[["shift_p0", "shift_p1"]], shifts, atol=1e-4)
    assert (table["chi2"][2], table["degrees_of_freedom"][2]) == pytest.approx((chi2 - rest_chi2, 10), rel=0.05)
    assert report.outliers == table.query("pvalue < 0.05")["name"].tolist() == ["C"]
    errors = np.sqrt(covariance.diagonal() + np.array([0.02 * rest[0], 0]) ** 2)
    assert (abs(report.value - rest) < 0.3 * errors).all()
    np.testing.assert_allclose(report.error, errors, rtol=0.15)
    assert report.recommended.predict(0.0).error == pytest.approx(report.error[0])


def test_the_w_mass_and_the_neutron_lifetime(public_data):
    (masses,) = read_measurements(public_data / "tension/w_mass_GeV.csv")
    result, others = average(masses), average(masses.y[:-1], masses.error[:-1])
    assert (result.outliers, others.outliers) == (["AALTONEN 2022"], [])
    assert abs(result.value - others.weighted_mean.value) < result.error < result.pdg.error_up
    bottle, beam = read_measurements(public_data / "tension/neutron_lifetime_s.csv", sets="method")
    assert average(bottle).pdg == pytest.approx([878.347, 0.436, 0.413, 1.8115], abs=6e-4)
    assert average([bottle, beam]).disagreement["pvalue"].max() < 1e-4


def test_e866_and_seaquest_with_their_normalisations_as_sources(public_data):
    old, new = (pd.read_csv(public_data / f"tension/e{number}_ratio.csv") for number in (866, 906))
    statistical = [np.diag(old["stat"] ** 2), np.loadtxt(public_data / "tension/e906_stat_cov.csv", delimiter=",")]
    sets = [
        Measurements(
            table["x2"], table["ratio"], covariance=matrix, relative={name: table["sys_corr"] / table["ratio"]}
        )
        for table, matrix, name in zip((old, new), statistical, ("E866", "SeaQuest"), strict=True)
    ]
    fit = uqgof.LikelihoodMixture(theories.polynomial, [1, 0, 0], 1).fit(sets)

    def residuals(p):
        parts = []
        for each, matrix, pull in zip(sets, statistical, p[3:], strict=True):
            prediction = np.polyval(p[2::-1], each.x) * (1 + pull * next(iter(each.relative.values())).numpy())
            parts.append(np.linalg.solve(np.linalg.cholesky(matrix), each.y.numpy() - prediction))
        return np.concatenate([*parts, p[3:]])

    direct = optimize.least_squares(residuals, [1, 0, 0, 0, 0], ftol=1e-14)
    np.testing.assert_allclose([*fit.mean, *fit.pulls.values()], direct.x, atol=1e-4)
