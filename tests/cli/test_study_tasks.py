from pathlib import Path

import pandas as pd
from examples import blobs

import uqgof

from .commands import FEW_TOYS, ONE


def test_closure_and_power_on_files(run):
    study = ("train=a.csv", *FEW_TOYS, ONE, "n_fits=2", "alpha=0.1", "n_datasets=1", "calibrations=[asymptotic,point]")
    code, out, _ = run("closure", *study, "n_test=[100,500]", "output=closure", draws=True)
    options = {
        "kernels": uqgof.Kernels(30),
        "reference_size": 2048,
        "n_toys": 5,
        "n_fits": 2,
        "alpha": 0.1,
        "n_test": [100, 500],
    }
    pool, model = uqgof.read_events("a.csv"), uqgof.GaussianMixture(1)
    expected = uqgof.closure(pool, model, calibrations=["asymptotic", "point"], n_datasets=1, n_jobs=1, **options)
    assert code == 0
    assert str(expected) in out
    pd.testing.assert_frame_equal(pd.read_csv("closure/table.csv"), expected.table)

    assert (
        run("closure", *study, "calibrations=asymptotic", "n_test=100", "output=scan", "-m", "n_train=400,500")[0] == 0
    )
    assert Path("scan/sweep.pdf").exists()
    assert run("gather", "sweep=scan", draws=True)[0] == 0

    pd.DataFrame(blobs(100, 2) / 20, columns=["[red]", "x"]).assign(other=1).to_csv("signal.csv", index=False)
    run("power", *study, "signal=signal.csv", "shares=[0.1]", "output=power", "-m", "n_train=400,500")
    table = pd.read_csv("power/sweep.csv")
    assert (table["rejection_rate"][table["share"] == 0.1] == 1).all()
    assert all(Path("power", name).exists() for name in ("sweep.pdf", "0/rates.pdf", "1/nulls.png"))
    assert run("gather", "sweep=power", draws=True)[0] == 0
