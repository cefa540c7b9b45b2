from examples import normal

from uqgof import compare_samples
from uqgof.numerics.devices import one_thread


def test_the_result_is_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("uqgof.numerics.devices.cpu_count", lambda: 3)
    train, data, found = normal(1000, 0), normal(1000, 1) + 0.2, []
    for count in (1, 3):
        with one_thread(spare=count):
            found.append(compare_samples(train, data, train_weight=1 + normal(1000, 2) ** 2, min_pvalue=1e-3).to_dict())
    assert found[0] == found[1]
    assert found[0]["pvalue"] < 1 / 400
