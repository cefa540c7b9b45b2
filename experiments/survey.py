"""CPU seconds and peak memory of every task and public function, by size and dimension, as a Markdown table.

    python experiments/survey.py [--rows REGEX] [--sizes 2000 20000] [--dimensions 2 8] [--limit SECONDS]

A cell is one run on one thread in a process of its own, with N training and N test events. Python rows start with the
libraries imported, and commands pay for that. The memory is the whole process's. To keep the survey to minutes,
mixtures have 16 components unless a row says "auto", and tests have two toys; the rows "one toy" give the cost of each
further one. Without --sizes and --dimensions, the slow rows skip some cells. It needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import uqgof

SIZES, DIMENSIONS = (2_000, 20_000, 200_000), (1, 4, 8, 100)
USUAL = [(20_000, d) for d in DIMENSIONS[:-1]]
BY_SIZE, ONCE, WIDE = [(n, 4) for n in SIZES], [(20_000, 4)], [(20_000, 100)]
CROSS = BY_SIZE + USUAL
PRELOADED = ["uqgof.validation.validate", "uqgof.studies.closure", "uqgof.global_fit.tension", "uqgof.validation.page"]
PRELOADED += ["uqgof.models.flows.training"]
FEW = {"n_toys": 2, "n_jobs": 1}
STUDY = {"n_fits": 2, "n_datasets": 1, "n_toys": 1, "alpha": 0.5, "n_jobs": 1, "progress": False}


def target(n, dimension, seed):
    """Two skewed clusters with heavy tails, in which each column bends with the one before."""
    rng = np.random.default_rng([seed, dimension])
    events = rng.standard_t(8, (n, dimension)) + 0.5 * rng.gamma(2, size=(n, dimension))
    events[:, 1:] += np.sin(events[:, :-1])
    return (events + 3 * (rng.random((n, 1)) < 0.3)) * 10.0 ** (np.arange(dimension) % 3)


class Case:
    """The inputs of one cell. The model and the files are made once, and shared through `folder`."""

    def __init__(self, n, dimension, folder):
        self.n, self.dimension, self.folder = n, dimension, folder / f"{n}-{dimension}"
        self.folder.mkdir(exist_ok=True)
        self.train, self.data = self.draw(n, seed=0), self.draw(n, seed=1)

    def draw(self, n, seed):
        return target(n, self.dimension, seed)

    @cached_property
    def model_file(self):
        if not (path := self.folder / "model.safetensors").exists():
            uqgof.GaussianMixture(16).fit(self.train).save(path)
        return path

    @cached_property
    def model(self):
        return uqgof.load(self.model_file)

    @cached_property
    def files(self):
        import pandas as pd

        if not (self.folder / "train.csv").exists():
            for name in ("train", "data"):
                pd.DataFrame(getattr(self, name)).add_prefix("x").to_csv(self.folder / f"{name}.csv", index=False)
        return {name: self.folder / f"{name}.csv" for name in ("train", "data")}

    @cached_property
    def sets(self):
        """N / 100 points in sets of 10, for a polynomial with D parameters. Every fourth set is off."""
        rng, x = np.random.default_rng(0), np.linspace(-1, 1, 10)
        offsets = 0.4 * (np.arange(self.n // 1000) % 4 == 1)
        return [uqgof.Measurements(x, rng.normal(1 + offset, 0.1, 10), 0.1) for offset in offsets]


def one_toy(case, calibration):
    test = uqgof.GoodnessOfFit(case.model, calibration=calibration, n_toys=1, n_jobs=1)
    return partial(test.simulate, case.n)


def saved_report(case):
    report = uqgof.validate(None, case.data, case.model, calibration="asymptotic")
    return partial(report.save, "report")


def study(case, function, *signal, **options):
    sizes = {"n_train": case.n, "n_test": case.n}
    return partial(function, case.draw, *signal, uqgof.GaussianMixture(16), **sizes, **STUDY, **options)


def embedding(case, **options):
    return partial(uqgof.Embedding(1, **options).fit, {"a": case.train, "b": 1.5 * case.data})


def lhapdf_set(case):
    sets, arguments = uqgof.datasets.tension_example("case1")
    replicas = uqgof.LikelihoodMixture(n_components=2, **arguments).fit(sets).sample(100, seed=0)
    return partial(uqgof.write_lhapdf, "Set", lambda flavour, x, q, theta: uqgof.theories.toy_pdf(x, theta), replicas)


def with_weights(case):
    weights = np.random.default_rng(0).lognormal(0, 0.5, (2, case.n))
    return partial(uqgof.compare_samples, case.train, case.data, train_weight=weights[0], data_weight=weights[1])


def command(arguments):
    def prepare(case):
        model = case.model_file if "{model}" in arguments else None
        return arguments.format(**case.files, n=case.n, quarter=case.n // 4, model=model).split()

    return prepare


def asymptotic(case, **options):
    return partial(uqgof.goodness_of_fit, case.model, case.data, calibration="asymptotic", **options)


def generated(case):
    return uqgof.GeneratedSample(case.train, case.n)


def one_generator(case):
    return partial(uqgof.compare_generators, {"honest": case.draw(case.n, seed=2)}, case.train, case.data)


def wrapped_normal(case):
    from scipy import stats

    trained = stats.multivariate_normal(case.train.mean(0), np.cov(case.train.T))
    return partial(uqgof.goodness_of_fit, uqgof.wrap(trained, case.train), case.data)


def fitted_gamma(case):
    from scipy import stats

    return partial(
        uqgof.goodness_of_fit, stats.gamma, np.random.default_rng(0).gamma(3, size=case.n), fit=True, n_jobs=1
    )


TEST = "test.n_toys=2 test.n_jobs=1"
STUDIED = "train={train} model.n_components=16 n_fits=2 n_datasets=1 alpha=0.5 test.n_toys=1 test.n_jobs=1"

# Each row prepares, untimed, either a function to call or the arguments of a command.
ROWS = {
    "read_events, CSV": (CROSS + WIDE, lambda c: partial(uqgof.read_events, c.files["train"])),
    "GaussianMixture.fit": (CROSS, lambda c: partial(uqgof.GaussianMixture(16).fit, c.train)),
    "GaussianMixture.fit, auto": (CROSS, lambda c: partial(uqgof.GaussianMixture().fit, c.train)),
    "log_prob": (CROSS, lambda c: partial(c.model.log_prob, c.data)),
    "sample": (CROSS, lambda c: partial(c.model.sample, c.n)),
    "save": (ONCE, lambda c: partial(c.model.save, "model")),
    "load": (ONCE, lambda c: partial(uqgof.load, c.model_file)),
    "goodness_of_fit, asymptotic": (CROSS, asymptotic),
    "one toy, bootstrap": (CROSS, partial(one_toy, calibration="bootstrap")),
    "one toy, gaussian, with its set-up": (CROSS, partial(one_toy, calibration="gaussian")),
    "a systematic, asymptotic": (USUAL, lambda c: asymptotic(c, systematics={"scale": uqgof.Systematic(scale=0.01)})),
    "compare_samples": (CROSS + WIDE, lambda c: partial(uqgof.compare_samples, c.train, c.data)),
    "compare_samples, weighted": (CROSS, with_weights),
    "validate, fitted model": (CROSS, lambda c: partial(uqgof.validate, c.train, c.data, c.model, **FEW)),
    "validate, auto": (CROSS, lambda c: partial(uqgof.validate, c.train, c.data, n_jobs=1)),
    "validate, auto, one given": (BY_SIZE, lambda c: partial(uqgof.validate, c.train, c.data, given=0, n_jobs=1)),
    "reweight": (CROSS + WIDE, lambda c: partial(uqgof.reweight, c.train, 1.03 * c.data)),
    "compare_generators, one": (CROSS + WIDE, one_generator),
    "search": ([*BY_SIZE, (20_000, 8)], lambda c: partial(uqgof.search, c.data, mass=0)),
    "to_pyhf": (CROSS, lambda c: partial(uqgof.to_pyhf, c.model, c.data, column=0, bins=20, signal=c.draw(100, 2))),
    "a wrapped normal, test": (CROSS, wrapped_normal),
    "fit=True, gamma": ([(n, 1) for n in SIZES[:2]], fitted_gamma),
    "Report.save": (CROSS, saved_report),
    "propagate, gaussian": (CROSS, lambda c: partial(uqgof.propagate, c.model, np.asarray, method="gaussian")),
    "plot_marginals, gaussian": (CROSS, lambda c: partial(uqgof.plot_marginals, c.model, c.data, bands="gaussian")),
    "closure, 2 fits": (BY_SIZE[:2], lambda c: study(c, uqgof.closure)),
    "power, 2 fits": (ONCE, lambda c: study(c, uqgof.power, c.draw, shares=0.1)),
    "Embedding.fit": ([(2_000, 8), (20_000, 8)], embedding),
    "Embedding.transform": ([(n, 8) for n in SIZES], lambda c: partial(embedding(c, n_steps=10)().transform, c.data)),
    "FlowEnsemble(4).fit": (CROSS, lambda c: partial(uqgof.FlowEnsemble(4).fit, c.train)),
    "Tilted.fit, fitted base": (CROSS, lambda c: partial(uqgof.Tilted(c.model).fit, c.train)),
    "GeneratedSample": (CROSS, lambda c: partial(generated, c)),
    "GeneratedSample, test": (CROSS, lambda c: partial(uqgof.goodness_of_fit, generated(c), c.data, **FEW)),
    "check_density_model": (ONCE, lambda c: partial(uqgof.testing.check_density_model, c.model, c.train)),
    "tension, N / 100 points, BIC": (
        CROSS,
        lambda c: partial(uqgof.tension, c.sets, uqgof.theories.polynomial, [0] * c.dimension, "bic"),
    ),
    "write_lhapdf, 100 replicas": (ONCE, lhapdf_set),
    "uqgof --help": (ONCE, command("--help")),
    "uqgof fit": (BY_SIZE, command("fit train={train} model.n_components=16")),
    "uqgof sample": (BY_SIZE, command("sample model_file={model} n={n}")),
    "uqgof validate": (BY_SIZE, command("validate train={train} data={data} model.n_components=16 " + TEST)),
    "uqgof compare": (BY_SIZE + WIDE, command("compare train={train} data={data}")),
    "uqgof reweight": (BY_SIZE[:2], command("reweight train={train} data={data}")),
    "uqgof search": (BY_SIZE, command("search data={data} mass=x0")),
    "uqgof toys": (ONCE, command("toys model_file={model} " + TEST)),
    "uqgof marginals": (ONCE, command("marginals model_file={model} data={data} n_toys=4 n_jobs=1")),
    "uqgof closure": (ONCE, command("closure n_test={quarter} " + STUDIED)),
    "uqgof power": (ONCE, command("power signal={data} shares=0.1 n_test={quarter} " + STUDIED)),
    "uqgof tension": (ONCE, command("tension")),
    "uqgof embed": (ONCE, command("embed")),
}


def run_cell(name, n, dimension, folder, limit, pipe):
    """Sends the seconds and the peak in kB, or else the arguments of the command that is to be measured."""
    os.chdir(tempfile.mkdtemp(dir=folder))
    job = ROWS[name][1](Case(n, dimension, folder))
    if callable(job):
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, limit)  # which ends the process
        job()
        job = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pipe.send(job)


def run_command(arguments, folder):
    """From this small process, since a child's peak memory starts at its parent's."""
    output = [] if "--help" in arguments else [f"output={tempfile.mkdtemp(dir=folder)}"]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    line = [sys.executable, "-m", "uqgof", *arguments, *output]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, line, os.environ, file_actions=quiet), 0)
    return None if status else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def measure(context, name, cell, folder, limit):
    ours, theirs = context.Pipe()
    process = context.Process(target=run_cell, args=(name, *cell, folder, limit, theirs))
    process.start()
    process.join()
    if process.exitcode:
        return f"over {limit:g} s" if process.exitcode == -signal.SIGPROF else "failed"
    found = ours.recv()
    found = run_command(found, folder) if isinstance(found, list) else found
    return f"{found[0]:.2f} s, {found[1] / 1e6:.2f} GB" if found else "failed"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", default="")
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--dimensions", type=int, nargs="+")
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds after which a Python cell is ended")
    given = parser.parse_args()
    sizes, dimensions = given.sizes or SIZES, given.dimensions or DIMENSIONS
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)

    print("| Job | N | " + " | ".join(f"{d}-D" for d in dimensions) + " |\n" + "| --- " * (2 + len(dimensions)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in filter(re.compile(given.rows).search, ROWS):
            for n in sizes:
                wanted = [d for d in dimensions if given.sizes or given.dimensions or (n, d) in ROWS[name][0]]
                cells = {d: measure(context, name, (n, d), Path(folder), given.limit) for d in wanted}
                if cells:
                    print(f"| {name} | {n:,} | " + " | ".join(cells.get(d, "") for d in dimensions) + " |", flush=True)


if __name__ == "__main__":
    main()
