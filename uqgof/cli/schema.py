"""The settings of each task, from which come its defaults, its checks, its `--help` and its tables in the manual.

A task's docstring holds its purpose and then its examples. The keys of the groups, such as `model.*` and `test.*`, are
declared and described in `conf/`. The classes go without `eq` and `repr`, which would slow every start.
"""

# ruff: noqa: RUF009  # `setting` returns a `field`

from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Annotated, Any, ClassVar


class Kind(Flag):
    """What a setting holds, if it is not a plain value."""

    TEXT = auto()  # even if it looks like a number
    INPUT = auto()  # a path that must exist
    OUTPUT = auto()
    SEVERAL = auto()  # a list may stand for the one
    BY_NAME = auto()  # a mapping whose keys are text
    EXPRESSION = auto()  # its brackets, commas and quotes are its own


Name = Annotated[str | None, Kind.TEXT]
Names = Annotated[str | list[str] | None, Kind.TEXT | Kind.SEVERAL]
File = Annotated[str | None, Kind.TEXT | Kind.INPUT]
Files = Annotated[str | list[str] | None, Kind.TEXT | Kind.INPUT | Kind.SEVERAL]
Folder = Annotated[str, Kind.TEXT | Kind.OUTPUT]
Expression = Annotated[str | None, Kind.TEXT | Kind.EXPRESSION]
ByName = Annotated[dict[str, Any] | None, Kind.BY_NAME]

# The keys that lie in a group's config, in Hydra's, or below a name of the user's
INNER_KEYS: dict[str, Any] = {
    **dict.fromkeys(("model.events", "classes.*", "systematics.*.up", "systematics.*.down"), Files),
    **{"define.*": Expression, "processes.*": ByName, "processes.*.files": Files, "processes.*.weight": Name},
    **dict.fromkeys(("experiment", "preset", "systematics.*.up_weight", "systematics.*.down_weight"), Name),
    **dict.fromkeys(("model.bounds", "systematics.*", "systematics.*.scale", "systematics.*.shift"), ByName),
    **dict.fromkeys(("model.checkpoint", "hydra.run.dir", "hydra.sweep.dir"), Folder),
    "model.members": Files,
    "generators.*": File,
}

TRAIN = "The training sample: an NPY, NPZ, CSV, Parquet, HDF5 or ROOT file, a folder, a pattern or a list."
GIVEN = "Columns to condition on, as in `given=[mass]`. Only the others are modelled and tested."
FORMAT = "The format of the events: `csv`, `npy`, `npz`, `parquet`, `h5` or `root`."


def setting(meaning: str, default: Any = None) -> Any:
    return field(default_factory=lambda: default, metadata={"meaning": meaning})


@dataclass(eq=False, repr=False)
class Task:
    function: ClassVar[str] = ""  # in `cli/tasks/`, by name, so that a task imports only what it needs
    groups: ClassVar[tuple[str, ...]] = ("model",)  # of `conf/`, besides `experiment`

    seed: int = setting("The seed of every random choice.", 0)
    device: str = setting("`cpu`, `cuda` or `cuda:N`. `auto` takes any GPU, except in `tension`.", "auto")
    progress: bool = setting("Show progress bars on a terminal.", True)
    scheduler: str | None = setting("The address of a Dask cluster for the toys and fits, as in `tcp://HOST:8786`.")
    encoding: Name = setting("The encoding of text files. Excel may write `utf-16` or `cp1252`.", "utf-8")
    n_demo: int = setting("The number of events of the built-in 2-D toy, where it stands in for a file.", 10000)
    output: Folder = setting(
        "Where to write; by default a new folder under `outputs/TASK/`. A killed run resumes in its folder.",
        "outputs/${task}/${now:%Y-%m-%d_%H-%M-%S_%f}",
    )


@dataclass(eq=False, repr=False)
class Selection:
    columns: Names = setting("The columns to read, in this order; by default all, or those of a saved model.")
    select: Expression = setting("The cuts for all files, as in `select='n_jets >= 2 and abs(eta) < 2.4'`.")
    define: ByName = setting("Derived columns, each added as in `+define.ht='pt1 + pt2'`.", {})
    key: Name = setting("The tree, array or group, in files that hold several.")
    drop_invalid: bool = setting("Drop and count rows with NaN, infinity or an empty cell.", False)


@dataclass(eq=False, repr=False)
class Reading(Selection):
    embedding_file: File = setting("An encoder saved by `uqgof embed`, through which the files are read.")


@dataclass(eq=False, repr=False)
class SavedModel:
    model_file: File = setting("A model saved by `uqgof fit` or `uqgof validate`, which is used as it is.")


@dataclass(eq=False, repr=False)
class TwoSamples:
    train: Files = setting(TRAIN)
    train_weight: Name = setting("The column that holds its weights.")
    data: Files = setting("Independent events to test. Without them, `validate` holds out half of `train`.")
    data_key: Name = setting("The tree, array or group in `data`; by default `key`.")
    data_select: Expression = setting("The cuts for `data`; by default `select`.")
    data_weight: Name = setting("The column that holds the weights of the data.")
    expected: float | list[float] | str | None = setting(
        "The number of events that the data should hold, or `[N,error]`. `train` takes the sum of its weights."
    )
    given: Names = setting(GIVEN)
    systematics: ByName = setting("Nuisances, each added as in `+systematics.NAME.scale.COLUMN=0.01`.", {})


@dataclass(eq=False, repr=False)
class Training:
    kinds: ByName = setting("The kinds of some columns, where they are in doubt, as in `kinds={id:category}`.")
    processes: ByName = setting(
        "In place of `train`: `+processes.NAME.files=FILE`, each with any `scale`, relative `error` and `weight`.",
        {},
    )
    weights_file: File = setting("New weights for the rows of the training files, as `uqgof reweight` writes them.")


@dataclass(eq=False, repr=False)
class Fit(Training, Reading, Task):
    """Fit a model to a training sample, and save it.

    uqgof fit train=sim.parquet 'columns=[pt,eta]' model.n_components=32 output=qcd
    """

    function = "models:fit"
    groups = ("model", "preset")
    given: Names = setting(GIVEN)
    train: Files = setting(TRAIN)
    train_weight: Name = setting("The column that holds its weights.")


@dataclass(eq=False, repr=False)
class Validate(TwoSamples, Training, SavedModel, Reading, Task):
    """Fit a model to a training sample, and test it against data.

    uqgof validate train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out
    """

    function = "validation:validate"
    groups = ("model", "preset", "test")
    null_file: Files = setting("The model's saved null distribution, or a list of its shards.")
    alpha: float = setting("The overall rate of false alarms.", 0.05)


@dataclass(eq=False, repr=False)
class Compare(TwoSamples, Training, Selection, Task):
    """Test whether two samples differ, with no model, and rank what differs.

    uqgof compare train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out
    """

    function = "comparison:compare"
    groups = ()
    n_permutations: int = setting("The p-value is counted among these, or computed if few reach the statistic.", 399)
    min_pvalue: float | None = setting("How far a small p-value is followed; by default to 1e-13. Raise it for speed.")


@dataclass(eq=False, repr=False)
class Reweight(Training, Selection, Task):
    """Fit weights that make the training sample match the data, or apply saved ones.

    uqgof reweight train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out
    uqgof reweight reweighter_file=out/model.safetensors train=signal.parquet output=signal
    """

    function = "reweighting:reweight"
    groups = ()
    train: Files = setting(TRAIN)
    train_weight: Name = setting("The column that holds its weights, which the new ones include.")
    data: Files = setting("The events that it is to match.")
    data_select: Expression = setting("The cuts for `data`; by default `select`.")
    data_key: Name = setting("The tree, array or group in `data`; by default `key`.")
    data_weight: Name = setting("The column that holds the weights of the data.")
    reweighter_file: File = setting("A reweighter saved by this task, to apply to `train` in place of a fit.")


@dataclass(eq=False, repr=False)
class Search(Selection, Task):
    """Search for a resonance with no simulation, from the sidebands of a mass.

    uqgof search data=obs.root mass=m_jj 'columns=[tau21,n_tracks]' output=out
    """

    function = "sidebands:search"
    groups = ()
    data: Files = setting("The events to search. Without them, the built-in jets are used.")
    mass: Name = setting("The column in which a signal is narrow and the background is smooth.")
    data_weight: Name = setting("The column that holds the weights.")
    kinds: ByName = setting("The kinds of some columns, where they are in doubt, as in `kinds={id:category}`.")
    processes: ByName = setting("In place of `data`: `+processes.NAME.files=FILE`, with any `scale` and `weight`.", {})
    alpha: float = setting("The global rate of false alarms.", 0.05)


@dataclass(eq=False, repr=False)
class Generators(Selection, Task):
    """Rank generators by their distance from held-out data, and flag those that copy.

    uqgof generators train=train.parquet data=test.parquet 'generators=[gan.parquet,flow.npy]' output=out
    """

    function = "generators:generators"
    groups = ()
    generators: Files | ByName = setting("A list of files of events or saved models; or `+generators.NAME=FILE`.")
    train: Files = setting("The real events on which they were trained.")
    data: Files = setting("Real events that none of them has seen.")
    data_key: Name = setting("The tree, array or group in `data`; by default `key`.")
    kinds: ByName = setting("The kinds of some columns, where they are in doubt, as in `kinds={id:category}`.")
    n_events: int | None = setting("How many events a saved model draws; by default up to four times the data.")
    min_pvalue: float = setting("How far a small p-value is followed. A smaller value takes longer.", 1e-4)


@dataclass(eq=False, repr=False)
class Sample(SavedModel, Task):
    """Draw events from a saved model.

    uqgof sample model_file=qcd/model.safetensors n=1e6 format=parquet output=generated
    """

    function = "models:sample"
    n: int = setting("How many events to draw.", 10000)
    given_file: Files = setting("For a conditional model, in place of `n`: one event is drawn for each of its rows.")
    format: str = setting(FORMAT, "csv")


@dataclass(eq=False, repr=False)
class MarginalArguments:
    bins: int = setting("The number of bins in each column.", 40)
    bands: list[str] | None = setting("`gaussian` or `bootstrap`; by default both, unless refits are costly.")
    n_toys: int = setting("The number of refits for the bootstrap band.", 100)
    n_jobs: int = setting("Worker processes; -1 is all cores.", -1)


@dataclass(eq=False, repr=False)
class Marginals(MarginalArguments, SavedModel, Reading, Task):
    """Plot each column of a saved model with its uncertainty bands.

    uqgof marginals model_file=qcd/model.safetensors data=obs.root
    """

    function = "models:marginals"
    groups = ("model", "preset")
    data: Files = setting("Events to plot beside the model, if any.")


@dataclass(eq=False, repr=False)
class StudyArguments:
    n_train: int | None = setting("Events in each fit; by default half of `train`, or 10,000 of a `target`.")
    n_test: list[int] | None = setting("Test sizes; by default `n_train` times 0.01 to 2, or in `power` times 1.")
    calibrations: list[str] | None = setting("By default the model's; `closure` adds `point` and `asymptotic`.")
    n_fits: int = setting("The number of independent fits.", 20)
    n_datasets: int = setting("The data sets tested against each fit, as far as `train` has room.", 3)
    n_refits: int | None = setting("Toys for each fit in the bootstrap alone; by default `test.n_toys`.")
    pooled: bool = setting("Make one null distribution from the toys of all fits, and not one for each.", True)
    verdict: bool = setting("Study the whole of `validate`: its model test, the sample test and the verdict.", False)
    alpha: float = setting("The level at which a trial counts as rejected.", 0.05)


@dataclass(eq=False, repr=False)
class Closure(StudyArguments, Reading, Task):
    """Measure how far a model can be trusted: the rate of false alarms against the size of the data.

    uqgof closure train=sim.parquet 'columns=[pt,eta]' n_train=2e4 'n_test=[2e3,2e4,4e4]'
    uqgof closure experiment=toy2d -m model.n_components=16,32,64,128
    """

    function = "studies:study"
    groups = ("model", "preset", "test")
    train: Files = setting("A pool of events, split anew into training and test events for each fit.")
    target: str | None = setting("A built-in source of events in place of `train`: `toy2d`, the default, or `normal`.")


@dataclass(eq=False, repr=False)
class Power(Closure):
    """Measure what the test would find: the rate of detection against the share of signal in the data.

    uqgof power train=qcd.parquet signal=top.parquet 'shares=[0.005,0.01,0.02]'
    """

    signal: Files = setting("The events that `power` mixes into the data; for `toy2d`, a narrow bump by default.")
    signal_key: Name = setting("The tree, array or group in `signal`; by default `key`.")
    shares: list[float] | None = setting("Signal fractions, besides 0; by default up to 4 sqrt(`n_test`) events.")


@dataclass(eq=False, repr=False)
class EmbeddingArguments:
    dimension: int | None = setting("The number of dimensions; by default 4.")
    n_per_class: int | None = setting("The most events of a class to train on; by default half, up to 10,000.")
    n_steps: int | None = setting("Training steps; by default from 1,000 to 2,000, by the size of the sample.")


@dataclass(eq=False, repr=False)
class Embed(Reading, Task):
    """Train an encoder from many features to a few dimensions, or apply one.

    uqgof embed 'classes=[qcd.parquet,w.parquet,top.parquet]' output=encoder
    uqgof embed embedding_file=encoder/embedding.safetensors data=obs.root output=embedded
    """

    function = "embedding:embed"
    classes: Files | ByName = setting("A list of files, each a class that takes its name; or `+classes.NAME=FILE`.")
    train: Files = setting(
        "One file with all classes, in place of `classes`. With neither, the built-in jets are used."
    )
    label: Name = setting("The column of `train` that holds each event's class.")
    data: Files = setting("Events to embed and write, less those that trained the encoder.")
    data_key: Name = setting("The tree, array or group in `data`; by default `key`.")
    keep: Names = setting("Columns of the data to copy beside the embedding, such as weights.")
    format: str = setting(FORMAT, "csv")
    embedding: EmbeddingArguments = field(default_factory=EmbeddingArguments)


@dataclass(eq=False, repr=False)
class MeasurementColumns:
    x: Names = setting("The columns on which the theory depends. Columns with the usual names are found unasked.")
    y: Names = setting("The column of measured values.")
    error: Names = setting("The columns of uncorrelated errors, which add in quadrature.")
    error_up: Names = setting("The columns of upward errors.")
    error_down: Names = setting("The columns of downward errors.")
    shifts: Names = setting("The columns of correlated errors, one for each source.")
    shared: Names = setting("The columns of additive sources, each of which is one for all the sets that name it.")
    relative: Names = setting("The columns of such sources that multiply the prediction, as fractions.")
    tables: Names = setting("The tables to read from a HEPData record.")
    matrices: Names = setting("Their covariance or correlation tables; for several tables, one each or `null`.")
    sets: Names = setting("The column that names each point's data set.")
    labels: Names = setting("The column that names each point.")


@dataclass(eq=False, repr=False)
class MixtureArguments:
    start: list[float] | ByName = setting("The parameters' starting values: a list, or as in `'start={a:1,b:0}'`.")
    fixed: Names = setting("The parameters that stay at their start.")
    constraints: ByName = setting("Gaussian constraints on parameters, as in `'constraints={b:[0,0.1]}'`.")
    n_components: int | str = setting("A number of components, or how to choose it: also `aic` or `bic`.", "bootstrap")
    max_components: int = setting("The largest number of components that is tried.", 4)
    mixing: str | None = setting("`point` or `set`; by default `set` if any errors are correlated.")
    alpha: float = setting("The level of the likelihood ratio test that chooses the number of components.", 0.05)
    n_toys: int = setting("The pseudo-experiments of that test.", 199)
    n_jobs: int = setting("Worker processes; -1 is all cores.", -1)


@dataclass(eq=False, repr=False)
class Tension(MixtureArguments, MeasurementColumns, Task):
    """Average or fit data sets that may disagree, and name those that cause the tension.

    uqgof tension data=masses.csv
    uqgof tension 'data=[a.csv,b.csv]' x=x2 y=ratio theory=polynomial 'start=[1,0,0]'
    """

    function = "tension:tension"
    groups = ()
    data: Files = setting("A table of measurements as CSV or YAML, or a HEPData record, or a list of them.")
    covariance: Files = setting("A file with a matrix. For several data files it is a list, with `null` for none.")
    example: str | None = setting("Built-in data in place of `data`: `w_mass`, the default, or `case1` to `case5`.")
    theory: str | None = setting("`constant`, `polynomial`, `linear`, `toy_pdf`, or your `module.function(x, theta)`.")
    n_replicas: int = setting("The number of rows in `replicas.csv`.", 1000)


@dataclass(eq=False, repr=False)
class Toys(SavedModel, Task):
    """Make a saved model's null distribution to use again, whole or in shards.

    uqgof toys model_file=qcd/model.safetensors n_test=5e4 test.n_toys=1000 n_shards=4 -m 'shard=range(4)'
    """

    function = "validation:toys"
    groups = ("model", "preset", "test")
    n_test: int | None = setting("Events in the data sets to be tested; by default as many as trained the model.")
    shard: int = setting("The part that this job makes. A sweep merges its shards.", 0)
    n_shards: int = setting("The number of parts.", 1)


@dataclass(eq=False, repr=False)
class Gather(Task):
    """Gather the finished jobs of a sweep into one table and one plot.

    uqgof gather sweep=scan
    """

    function = "studies:gather"
    sweep: File = setting("The folder that holds a folder for each job.", ".")
    output: Folder = setting("It has no effect here: the results are written into `sweep`.", "${sweep}")


TASKS: dict[str, type[Task]] = {
    task.__name__.lower(): task
    for task in (
        Validate,
        Compare,
        Reweight,
        Search,
        Generators,
        Fit,
        Sample,
        Marginals,
        Closure,
        Power,
        Embed,
        Tension,
        Toys,
        Gather,
    )
}
