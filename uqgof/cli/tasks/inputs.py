"""From a config to the events, models and options that it names."""

import pkgutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from numpy.typing import NDArray

from uqgof import datasets
from uqgof.data.files import read_events
from uqgof.density import DensityModel
from uqgof.embedding.model import Embedding
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError
from uqgof.models.generated.model import GeneratedSample
from uqgof.models.loading import Model, load
from uqgof.models.mixture.model import GaussianMixture
from uqgof.numerics.seeds import derive_seed
from uqgof.report import terminal
from uqgof.report.folder import CHECKPOINT_FOLDER, RESULT_FILE
from uqgof.validation import summary

Config = dict[str, Any]


def engine_options(config: Config, folder: Path) -> Config:
    try:
        kernels = Kernels(**config["test"]["kernels"])
    except TypeError as error:
        raise InputError("test.kernels takes only the keys n, width, centers, ridge and box") from error
    return config["test"] | {"kernels": kernels, "seed": config["seed"], "checkpoint": folder / CHECKPOINT_FOLDER}


def new_model(config: Config) -> DensityModel:
    """The unfitted model that the config describes."""
    return _density(_configured_model(config), config)


def saved_model(config: Config) -> DensityModel:
    """As `fitted_model`, for the tasks that need a density."""
    return _density(fitted_model(config), config)


def fitted_model(config: Config) -> Model:
    """As `model_to_test`, with a fit to the built-in toy where one is still needed."""
    model = model_to_test(config)
    return model.fit(demo(config, "train")) if isinstance(model, DensityModel) and not model.is_fitted else model


def model_to_test(config: Config) -> Model:
    """The model in `model_file`, or else the one that the config describes, which may not be fitted yet."""
    if config["model_file"] is None:
        return _configured_model(config)
    named = _model_target(config)  # importing a user's class is what lets its file open
    model = load(config["model_file"], config["device"])
    if isinstance(model, Embedding):
        raise InputError(f"{config['model_file']} holds an encoder, not a model; give it as embedding_file=")
    if isinstance(named, type) and named is not GaussianMixture and not isinstance(model, named):
        raise InputError(f"{config['model_file']} holds a {type(model).__name__}, but model= names {named.__name__}")
    return model


def _configured_model(config: Config) -> Model:
    if _model_target(config) is GeneratedSample:
        return _generated_sample(config)
    model = instantiate(config["model"], _convert_="all")
    if not isinstance(model, DensityModel | GeneratedSample):
        raise InputError(f"the model config must build a uqgof.DensityModel, not {type(model).__name__}")
    return model


def _model_target(config: Config) -> Any:
    if not isinstance(config["model"], dict) or "_target_" not in config["model"]:
        raise InputError("the model config must name a class, as in `_target_: my_package.MyModel`")
    return users_object(str(config["model"]["_target_"]), "model")


def _generated_sample(config: Config) -> GeneratedSample:
    if config["model"].get("events") is None or config["model"].get("n_train") is None:
        raise InputError("model=generated needs model.events=FILE and model.n_train=N, the size of its training set")
    source = {"key": None, "drop_invalid": False, **config, "generated": config["model"]["events"]}
    arguments = {name: value for name, value in config["model"].items() if name not in ("_target_", "events")}
    events = EmbeddedReader(saved_embedding(config)).read(source, "generated")
    return instantiate({"_target_": GeneratedSample, "_partial_": True, **arguments})(events)


def _density(model: Model, config: Config) -> DensityModel:
    if not isinstance(model, DensityModel):
        raise InputError(f"`uqgof {config['task']}` needs a density; a generated sample suits only validate and toys")
    return model


def users_object(name: str, role: str) -> Any:
    """What `module.name` stands for. The module may be installed, or lie in the working folder."""
    here = HydraConfig.get().runtime.cwd if HydraConfig.initialized() else str(Path.cwd())  # before any hydra.job.chdir
    if here not in sys.path:
        sys.path.append(here)  # workers started later inherit it
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(f"cannot import the {role} {name!r}: {error}") from error


def read(config: Config, role: str, columns: Any = None, label: Any = None) -> pd.DataFrame:
    """The file named by `role`. `columns` are read unless the config names its own."""
    if isinstance(config[role], list):
        raise InputError(f"{role}= takes one file of events, or a folder that holds several")
    key = config["key"] if config.get(f"{role}_key") is None else config[f"{role}_key"]
    chosen = columns if config.get("columns") is None else config["columns"]
    options = {"drop_invalid": config["drop_invalid"], "encoding": config["encoding"]}
    return read_events(config[role], chosen, key=key, label=label, **options)


def columns_of(fitted: "Model | Embedding") -> Any:
    """The columns to read for it: their names, or else their positions, unless those were simply the first ones."""
    training = fitted.training_sample
    return training.columns or (None if training.positions == tuple(range(training.dimension)) else training.positions)


def label_in(table: pd.DataFrame, name: str) -> str | int:
    """The label of the column that was asked for by `name`. A file without names has integer labels."""
    return int(name) if table.columns.inferred_type == "integer" and name.isdecimal() else name


def saved_embedding(config: Config) -> Embedding | None:
    if config.get("embedding_file") is None:
        return None
    found = load(config["embedding_file"], "cpu")
    if not isinstance(found, Embedding):
        raise InputError(f"{config['embedding_file']} holds a {type(found).__name__}, not an encoder")
    return found


@dataclass
class EmbeddedReader:
    """Takes tables through an embedding, if there is one, and counts the rows that trained it, which it drops."""

    embedding: Embedding | None
    seen_rows: dict[str, int] = field(default_factory=dict)

    def columns(self, otherwise: Any = None) -> Any:
        return columns_of(self.embedding) if self.embedding else otherwise

    def read(self, config: Config, role: str, columns: Any = None) -> pd.DataFrame:
        return self(role, read(config, role, self.columns(columns)))

    def __call__(self, role: str, table: pd.DataFrame) -> pd.DataFrame:
        if self.embedding is None:
            return table
        if role == "train":
            self.embedding.refuse_mixed(table)
        points = self.embedding.transform(self.embedding.unseen(table))
        if points.empty:
            raise InputError(f"all rows of {role}= trained the encoder; give other events, or lower its n_per_class")
        self.seen_rows[role], points.attrs = len(table) - len(points), table.attrs | points.attrs
        return points

    def facts(self) -> Config:
        return {"embedding": self.embedding.describe() | {"seen_rows": self.seen_rows}} if self.embedding else {}

    def rows(self) -> terminal.Rows:
        return summary.embedding_rows(self.embedding, self.seen_rows) if self.embedding else []


def demo(config: Config, role: str) -> pd.DataFrame:
    refuse_embedding_without_file(config)
    if config.get("columns") is not None:
        raise InputError("columns= needs a file to choose from; give train=FILE")
    return pd.DataFrame(datasets.toy2d(config["n_demo"], derive_seed(config["seed"], role)), columns=["x1", "x2"])


def refuse_embedding_without_file(config: Config) -> None:
    if config.get("embedding_file") is not None:
        raise InputError("embedding_file= cannot apply to a built-in toy; give the files of events or of the model")


def with_dropped_rows(chosen: NDArray[np.bool_], table: pd.DataFrame | None) -> NDArray[np.bool_]:
    """A mask of a table's rows as one of its file's, in which the invalid rows are still there."""
    gaps = np.frombuffer(b"" if table is None else table.attrs.get("dropped_at", b""), int)
    return np.insert(chosen, gaps - np.arange(len(gaps)), False)


def dropped_rows(**frames: Any) -> dict[str, int]:
    return {role: each.attrs.get("dropped_rows", 0) for role, each in frames.items() if isinstance(each, pd.DataFrame)}


def invalid_rows(dropped: dict[str, int]) -> terminal.Rows:
    return [("Dropped", f"{count:,} invalid row(s) of {role}") for role, count in dropped.items() if count]


def input_rows(config: Config, dropped: dict[str, int]) -> terminal.Rows:
    rows = invalid_rows(dropped)
    if all(config.get(key) is None for key in ("train", "model_file")) and not config["model"].get("events"):
        return [("Input", f"the built-in {config.get('target') or 'toy2d'}, as no file was given"), *rows]
    return rows


def still_free(folder: Path) -> Path:
    """The folder, or a new one inside it if another run has finished there in the meantime."""
    return Path(mkdtemp(prefix="run-", dir=folder)) if (folder / RESULT_FILE).exists() else folder
