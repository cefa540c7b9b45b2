import numpy as np
import pandas as pd
import pytest

from uqgof import InputError, Measurements


def test_errors_of_all_kinds_add_up():
    shifts, covariance = np.array([[1.0, 0.0], [2.0, 3.0]]), np.array([[4.0, 1.0], [1.0, 4.0]])
    points = Measurements([0, 1], [5, 6], 2, error_up=[1, 3], error_down=[-1, -3], shifts=shifts, covariance=covariance)
    np.testing.assert_allclose(points.covariance, np.diag([5, 13]) + shifts @ shifts.T + covariance)
    assert Measurements([0, 1], [5, 6], covariance=np.eye(2)).factor is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give its errors"),
        ({"error": [1, 0]}, "point 2 is zero"),
        ({"error": [1, -1]}, "negative at point 2"),
        ({"error": [1, np.nan]}, "NaN or infinite at point 2"),
        ({"error": [1, 1, 1]}, "shape"),
        ({"error_up": 1}, "together"),
        ({"covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"covariance": [[1, 0], [0, -1]]}, "not positive definite"),
        ({"shifts": [0.1, 0.3]}, "not positive definite"),
        ({"covariance": [[1, 0], [0.5, 1]]}, "not symmetric"),
        ({"covariance": [1, 1]}, r"shape \(2, 2\)"),
    ],
)
def test_bad_errors_name_the_set(arguments, message):
    with pytest.raises(InputError, match=f"data set 'A': .*{message}"):
        Measurements([0, 1], [5, 6], name="A", **arguments)


def test_pandas_rows_are_paired_by_index():
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [4, 5, 6], "e": [1, 2, 3], "who": [*"ABC"]}, index=[*"abc"])
    matrix = pd.DataFrame([[4, 1, 0], [1, 5, 2], [0, 2, 6]], frame.index, frame.index)
    other, expected = frame.iloc[[2, 0, 1]], matrix + np.diag(frame.e**2) + np.outer(frame.x, frame.x)
    for shuffled in (matrix.iloc[::-1, [1, 0, 2]], matrix.iloc[::-1, ::-1].set_axis(range(3), axis=1)):
        points = Measurements(other.x, frame.y, other.e, shifts=other[["x"]], covariance=shuffled, labels=other.who)
        assert (points.x.tolist(), points.labels) == ([1, 2, 3], [*"ABC"])
        np.testing.assert_allclose(points.covariance, expected)
    assert Measurements(None, frame.y, pd.Series([1, 2, 3])).error.tolist() == [1, 2, 3]
    for y, error in ((frame.y, other.e.set_axis([*"abd"])), (frame.y.to_numpy(), other.e)):
        with pytest.raises(InputError, match="index"):
            Measurements(frame.x, y, error)
