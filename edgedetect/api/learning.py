"""Trains, scores and simulates. The commands of the same names call these functions."""

from dataclasses import replace
from typing import Annotated, Unpack

from msgspec import Meta

from edgedetect.api import options as arguments
from edgedetect.api.options import (
    ArchitectureGiven,
    EncoderName,
    FederationOptions,
    Recipe,
    TableOptions,
    checked,
)
from edgedetect.api.results import EvaluationResult, SimulationResult, TrainingResult
from edgedetect.api.running import progress, public_function, suitable_threads
from edgedetect.api.tables import Data, FilePath, LabelFiles, as_paths, label_paths, path_of
from edgedetect_lab.central import train_centrally
from edgedetect_lab.data.hold_out import load_parts
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.data.scores import score
from edgedetect_lab.experiment.rows import load_rows, with_clients
from edgedetect_lab.runs.simulated import simulate_and_record
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.architecture import architecture_named
from edgedetect_shared.model.classifier import Model, load_model
from edgedetect_shared.model.training import DEFAULT_EPOCHS
from edgedetect_shared.system import own_code


@public_function()
def train(
    data: Data,
    *,
    labels: LabelFiles = (),
    recipe: Recipe = "default",
    architecture: ArchitectureGiven = None,
    encoder: EncoderName | None = None,
    epochs: int = DEFAULT_EPOCHS,
    seed: int = 0,
    **options: Unpack[TableOptions],
) -> TrainingResult:
    """Train a model on one machine. With `test`, `test_split` or `test_share`, score it too."""
    chosen = arguments.given(options, TableOptions.__annotations__, ("seed", "epochs"))
    recipe, seed = checked("recipe", recipe, Recipe), checked("seed", seed, arguments.Seed)
    encoder = encoder and checked("encoder", encoder, EncoderName)
    epochs = checked("epochs", epochs, Annotated[int, Meta(ge=1, le=10_000)])
    if name := own_code.name_of(architecture or ""):
        architecture_named(name)
    paths, label_files = as_paths(data), label_paths(labels)
    reading, hold_out = arguments.reading_of(data, chosen), arguments.hold_out_of(chosen)
    parts = load_parts(paths, hold_out, reading, seed, label_files) if any(hold_out) else None
    rows = parts.train if parts else load_dataset(paths, reading, label_files=label_files)
    with suitable_threads(name), progress("Training", epochs) as advance:
        model = train_centrally(rows, recipe, seed, epochs, advance, name, encoder)
        scores = score(model, parts.test) if parts else None
    facts: dict[str, object] = {
        "rows": len(rows),
        "rows_left_out": rows.rows_left_out,
        "columns_left_out": dict(rows.columns_left_out),
        "classes": rows.classes,
    }
    facts = {"parameters": model.parameters} | (parts.facts() if parts else facts)
    return TrainingResult(model=model, scores=scores, facts=facts)


@public_function()
def evaluate(
    model: FilePath | Model | TrainingResult | SimulationResult,
    data: Data,
    *,
    labels: LabelFiles = (),
    label: str | None = None,
    architecture: ArchitectureGiven = None,
) -> EvaluationResult:
    """Score a model on labelled data. A saved model of your own `architecture` needs it again."""
    if isinstance(model, TrainingResult | SimulationResult):
        model = model.model
    elif not isinstance(model, Model):
        model = load_model(path_of(model, "model", "a path, or the result of train or simulate"))
    model = _with_its_code(model, own_code.name_of(architecture or ""))
    reading = arguments.reading_of(data, arguments.given({"label": label}, ["label"]))
    rows = load_dataset(as_paths(data), reading, like=model, label_files=label_paths(labels))
    with suitable_threads(model.architecture):
        return EvaluationResult(scores=score(model, rows), rows_left_out=rows.rows_left_out)


@public_function()
def simulate(
    data: Data, *, clients: int | None = None, seed: int = 0, **options: Unpack[FederationOptions]
) -> SimulationResult:
    """Train a federation in this process, and score its model."""
    chosen = arguments.given(options, FederationOptions.__annotations__, ("seed", "clients"))
    clients = checked("clients", clients, arguments.Clients | None)
    scenario = arguments.scenario_of(chosen, seed=checked("seed", seed, arguments.Seed))
    scenario.check_cipher(scenario.encryption)
    reading, hold_out = arguments.reading_of(data, chosen), arguments.hold_out_of(chosen)
    parts = load_rows(as_paths(data), hold_out, reading, scenario.split, scenario.seed)
    scenario = with_clients(scenario, parts, clients)
    if scenario.clients > arguments.MAX_CLIENTS:
        raise UserError(
            f"A federation has at most {arguments.MAX_CLIENTS:,} clients, and the split "
            f"{scenario.split} makes {scenario.clients:,}. Split by another column."
        )
    with suitable_threads(scenario.architecture), progress("Rounds", scenario.rounds) as advance:
        outcome, record = simulate_and_record(parts, scenario, advance)
    return SimulationResult(
        model=outcome.model,
        scores=outcome.scores,
        upload_bytes_per_round=int(outcome.extras["upload_bytes_per_round"]),
        clients=outcome.clients,
        facts={**outcome.extras, **parts.facts(), "clients": outcome.clients},
        record=record,
    )


def _with_its_code(model: Model, given: str) -> Model:
    needed = own_code.display_name(model.architecture)
    if given and given != model.architecture:
        raise UserError(
            f"The model was trained with {needed or 'the usual architecture'}, and not with "
            f"{own_code.display_name(given)}. Give the same class and arguments, or for a "
            "built-in architecture leave it out."
        )
    if model.needs_own_code and not (given or model.code):
        raise UserError(
            f"The model needs its author's class {needed}, and a model file holds no code. "
            f"Name the file that defines it: --architecture 'FILE.py:{needed}'."
        )
    return replace(model, code=architecture_named(given)) if given else model
