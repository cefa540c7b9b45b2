"""From a config to the objects that it names: models, an encoder and the test's options."""

from pathlib import Path
from typing import Any, TypeGuard

from hydra.utils import instantiate

from uqgof.cli.config import Config
from uqgof.cli.tasks.reader import Reader
from uqgof.cli.tasks.samples import has_train, read_train
from uqgof.cli.tasks.user_code import users_object
from uqgof.density import DensityModel
from uqgof.embedding.model import Embedding
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError
from uqgof.models.generated.model import GeneratedSample
from uqgof.models.loading import Model, load
from uqgof.models.mixture.model import GaussianMixture
from uqgof.models.wrapped.model import wrap
from uqgof.report.folder import CHECKPOINT_FOLDER


def engine_options(config: Config, folder: Path) -> Config:
    try:
        kernels = Kernels(**config["test"]["kernels"])
    except TypeError as error:
        raise InputError("test.kernels takes only the keys n, width, centers, ridge and box") from error
    return config["test"] | {"kernels": kernels, "seed": config["seed"], "checkpoint": folder / CHECKPOINT_FOLDER}


def new_density(config: Config) -> DensityModel:
    """The unfitted model that the config describes."""
    return _density(_configured_model(config), config)


def fitted_density(reader: Reader) -> DensityModel:
    return _density(fitted_model(reader), reader.config)


def fitted_model(reader: Reader) -> Model:
    """As `model_to_test`, with a fit to the built-in toy where one is still needed."""
    model = model_to_test(reader.config)
    return model.fit(reader.toy("train")) if needs_fit(model) else model


def needs_fit(model: Model) -> TypeGuard[DensityModel]:
    return isinstance(model, DensityModel) and not model.is_fitted


def model_to_test(config: Config) -> Model:
    """The model in `model_file`, or else the one that the config describes, which may not be fitted yet."""
    if config["model_file"] is None:
        return _configured_model(config)
    named = _model_target(config)  # importing a user's class is what lets its file open
    model = load(config["model_file"], config["device"])
    if isinstance(model, Embedding):
        raise InputError(f"{config['model_file']} holds an encoder, not a model; give it as embedding_file=")
    if not isinstance(model, DensityModel | GeneratedSample):
        raise InputError(f"{config['model_file']} holds a reweighter, not a model; apply it with `uqgof reweight`")
    if isinstance(named, type) and named is not GaussianMixture and not isinstance(model, named):
        raise InputError(f"{config['model_file']} holds a {type(model).__name__}, but model= names {named.__name__}")
    return model


def _configured_model(config: Config) -> Model:
    if _model_target(config) is GeneratedSample:
        return _generated_sample(config)
    if _model_target(config) is wrap:
        return _wrapped(config)
    model = instantiate(config["model"], _convert_="all")
    if not isinstance(model, DensityModel | GeneratedSample):
        raise InputError(
            f"the model config must build a uqgof.DensityModel, not {type(model).__name__}; "
            "for another library's density, use model=wrapped"
        )
    return model


def _model_target(config: Config) -> Any:
    if not isinstance(config["model"], dict) or "_target_" not in config["model"]:
        raise InputError("the model config must name a class, as in `_target_: my_package.MyModel`")
    return users_object(str(config["model"]["_target_"]), "model")


def _generated_sample(config: Config) -> GeneratedSample:
    if config["model"].get("events") is None or config["model"].get("n_train") is None:
        raise InputError("model=generated needs model.events=FILE and model.n_train=N, the size of its training set")
    arguments = {name: value for name, value in config["model"].items() if name not in ("_target_", "events")}
    events = Reader(config, saved_embedding(config)).read("generated", path=config["model"]["events"]).events
    return instantiate({"_target_": GeneratedSample, "_partial_": True, **arguments})(events)


def _wrapped(config: Config) -> DensityModel:
    arguments = {name: value for name, value in config["model"].items() if not name.startswith("_")}
    described, train = arguments.pop("trained", None), arguments.pop("n_train", None)
    if not isinstance(described, dict) or described.get("_target_") is None:
        raise InputError(
            "model=wrapped needs model.trained._target_=MODULE.FUNCTION, which returns the trained density; "
            "the command unpickles no file"
        )
    users_object(str(described["_target_"]), "trained model")
    if train is None and not has_train(config):
        raise InputError("model=wrapped needs the training events as train=FILE, or their number as model.n_train=N")
    if train is None:
        train, _, arguments["sample_weight"], _ = read_train(Reader(config, saved_embedding(config)))
    return wrap(instantiate(described, _convert_="all"), train, given=config.get("given"), **arguments)


def _density(model: Model, config: Config) -> DensityModel:
    if not isinstance(model, DensityModel):
        raise InputError(f"`uqgof {config['task']}` needs a density; a generated sample suits only validate and toys")
    return model


def saved_embedding(config: Config) -> Embedding | None:
    if config.get("embedding_file") is None:
        return None
    embedding = load(config["embedding_file"], "cpu")
    if not isinstance(embedding, Embedding):
        raise InputError(f"{config['embedding_file']} holds a {type(embedding).__name__}, not an encoder")
    return embedding
