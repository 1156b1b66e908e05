"""The study's tables: a trial for each row."""

from typing import Any

from edgedetect_lab.simulation.poison import KINDS
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_lab.study.tables import ScoreTable, SignificanceTable, StudyTable, TrialPair
from edgedetect_lab.study.trials import (
    BenignOrAttack,
    Central,
    Federated,
    Leakage,
    OnRawColumns,
    SampleCheck,
    Trial,
    WithoutPortAndWindow,
    WithoutRepeats,
)
from edgedetect_shared.model.classes import BOT, CLASSES, DDOS


def _run(clients: int = 10, split: str = "iid", **options: Any) -> Federated:
    return Federated(Scenario(clients=clients, split=split, **options))


def _uneven(**options: Any) -> Federated:
    return _run(10, "dirichlet:0.1", **options)


_SCORES = ("accuracy", "macro_f1", "least_recall")
_COSTS = ("upload_bytes_per_round", "rounds", "bytes")
_ALONE = "one-site-per-class"
_RECIPES = ("default", "paper")
_CLASSIFIERS = (
    "logistic regression",
    "SVM",
    "random forest",
    "decision tree",
    "k-nearest neighbours",
    "gradient boosting",
    "MLP",
)
_CENTRAL: dict[str, Trial] = {
    **{name: Central(name) for name in _CLASSIFIERS},
    **{f"train, {recipe} recipe": Central(recipe) for recipe in _RECIPES},
    **{f"simulate, {recipe} recipe": _run(recipe=recipe) for recipe in _RECIPES},
}
_STRONGEST: dict[str, Trial] = {
    **{f"simulate, {recipe} recipe": _run(recipe=recipe) for recipe in _RECIPES},
    "random forest, raw columns": OnRawColumns("random forest"),
}
_FED_AVG = _uneven(compression="float32", changes=("momentum=0", "drift_rate=0"))
_COMPRESSIONS: dict[str, dict[str, Any]] = {
    **{
        name: {"compression": name}
        for name in ("error-feedback", "paper", "paper:10", "signed-median", "sign", "top-k")
    },
    "float32": {"compression": "float32"},
    "float32 FedAvg": {"compression": "float32", "changes": ("momentum=0", "drift_rate=0")},
    "float32 FedAvg, weighted": {
        "compression": "float32",
        "changes": ("momentum=0", "drift_rate=0"),
        "aggregate": "weighted",
    },
}
_TOWARDS_SIGNS = ("residual_limit=0", "drift_rate=0", "momentum=0")
_RULES: dict[str, dict[str, Any]] = {
    **{name: {"aggregate": name} for name in ("mean", "median", "trimmed-mean")},
    **{name: {"aggregate": name} for name in ("multi-krum", "fltrust")},
    "median of groups of 3": {"aggregate": "median", "group_size": 3},
    "float32 mean": {"compression": "float32"},
    "float32 median": {"compression": "float32", "aggregate": "median"},
}
_HARD_CASES: dict[str, dict[str, Any]] = {
    "30% missing": {"dropout": 0.3},
    "the Bot site leaves": {"leaves": BOT - 1},
}

TABLES: dict[str, StudyTable] = {
    "learning": ScoreTable(
        "The default settings",
        _SCORES,
        {
            "50 clients, IID": _run(50),
            "50 clients, Dirichlet 0.1": _run(50, "dirichlet:0.1"),
            "10 clients, each attack at one": _run(10, _ALONE),
            "the same, 30% missing": _run(10, _ALONE, dropout=0.3),
            # Attack class k lies at client k - 1. These two classes are the easiest to lose.
            "the same, the Bot site leaves": _run(10, _ALONE, leaves=BOT - 1),
            "the same, the DDoS site leaves": _run(10, _ALONE, leaves=DDOS - 1),
            "the same, the Bot site is wiped": _run(10, _ALONE, wiped=BOT - 1),
            "50 clients, Dirichlet 0.5, 30% missing": _run(50, "dirichlet:0.5", dropout=0.3),
            "20 clients, Dirichlet 0.5, 5% flip": _run(
                20, "dirichlet:0.5", poison="sign-flip:0.05"
            ),
            "20 clients, Dirichlet 0.5, 20% flip": _run(
                20, "dirichlet:0.5", poison="sign-flip:0.2"
            ),
            "500 clients, IID": _run(500),
        },
    ),
    "headline": ScoreTable(
        "The two recipes beside a central forest: 10 clients, IID",
        ("accuracy", "balanced_accuracy", "macro_f1", "unknown_attacks_found"),
        _STRONGEST,
    ),
    "repeats": ScoreTable(
        "Without the test rows that equal a training row in all but timing",
        ("accuracy", "balanced_accuracy", "macro_f1", "known_macro_f1", "repeats"),
        {name: WithoutRepeats(trial) for name, trial in _STRONGEST.items()},
    ),
    "steps": ScoreTable(
        "From our rule to the paper's, one change a row: 10 clients, Dirichlet 0.1",
        ("accuracy", "balanced_accuracy", "macro_f1"),
        {
            "the default": _uneven(),
            **{
                name: _uneven(changes=_TOWARDS_SIGNS[:count])
                for count, name in enumerate(
                    ("no residual", "and no drift correction", "and no momentum"), start=1
                )
            },
            "and a shorter vote: plain signs": _uneven(compression="sign"),
            "and the paper's threshold": _uneven(compression="paper"),
        },
    ),
    "companion": ScoreTable(
        "The companion's top-k: 10 clients, Dirichlet 0.1",
        ("accuracy", "macro_f1", "upload_bytes_per_round"),
        {
            "float32 FedAvg": _FED_AVG,
            "each client's own indices": _uneven(compression="own-top-k"),
            "adaptive, with batteries at 10, 25 and 100%": _uneven(
                compression="adaptive-top-k", battery=(10, 25, 100)
            ),
            "adaptive, with every link at 200 kbit/s": _uneven(
                compression="adaptive-top-k", bandwidth=(200_000,)
            ),
            "public indices": _uneven(compression="top-k"),
        },
    ),
    "parts": ScoreTable(
        "The default less one part: 10 clients, each attack at one",
        _SCORES,
        {
            f"{name}, {case}": _run(10, _ALONE, changes=changes, **options)
            for case, options in _HARD_CASES.items()
            for name, changes in {
                "nothing left out": (),
                "no residual": ("residual_limit=0",),
                "no drift correction": ("drift_rate=0",),
                "no momentum": ("momentum=0",),
                "no offset for absent classes": ("absent_class_offset=0",),
                "no gradient limit": ("gradient_limit=1000",),
                "no settling": ("settled_pace=1",),
            }.items()
        },
    ),
    "central": ScoreTable("Seven classes", (*_SCORES[:2], "chosen", *CLASSES), _CENTRAL),
    "columns": ScoreTable(
        "Seven classes, without the port and window columns",
        _SCORES,
        {name: WithoutPortAndWindow(trial) for name, trial in _CENTRAL.items()},
    ),
    "binary": ScoreTable(
        "Benign or attack",
        ("accuracy", "macro_f1", "false_positive_rate", "chosen"),
        {name: BenignOrAttack(trial) for name, trial in _CENTRAL.items()},
    ),
    "sample": ScoreTable(
        "Columns in which a sample differs from the whole, by Kolmogorov-Smirnov",
        ("uniform", "undersampled"),
        {"training rows": SampleCheck()},
    ),
    "ablation": ScoreTable(
        "The paper's recipe, one part changed: 10 clients, IID",
        _SCORES,
        {
            "as written": _run(recipe="paper"),
            "no PCA": _run(recipe="paper", encoder="paper-no-pca"),
            "no SMOTE": _run(recipe="paper", smote=False),
            "no smartification": _run(recipe="paper", compression="float32"),
            "plain sign": _run(recipe="paper", compression="sign"),
            "our encoder": _run(recipe="paper", encoder="ramps"),
            "one local epoch": _run(recipe="paper", changes=("local_epochs=1",)),
        },
    ),
    "compression": ScoreTable(
        "Compression: 10 clients, Dirichlet 0.1",
        (*_SCORES[:2], *_COSTS),
        {
            f"{name}, {encoder} encoder": _uneven(encoder=encoder, **options)
            for encoder in ("ramps", "paper")
            for name, options in _COMPRESSIONS.items()
        },
    ),
    "encryption": ScoreTable(
        "Encryption: 3 clients, 5 rounds",
        ("accuracy", "upload_bytes_per_round", "seconds"),
        {
            name: _run(3, rounds=5, encryption=name)
            for name in ("none", "paillier", "paillier-per-coordinate", "ckks")
        },
    ),
    "privacy": ScoreTable(
        "Differential privacy for each row, delta 1e-5",
        (*_SCORES, "Bot"),
        {
            f"{name}, epsilon {epsilon or 'none'}": _run(10, split, epsilon=epsilon)
            for name, split in (("10 clients, IID", "iid"), ("each attack at one", _ALONE))
            for epsilon in (None, 8, 1)
        }
        | {
            **{
                f"the paper's recipe, IID, epsilon {epsilon}": _run(recipe="paper", epsilon=epsilon)
                for epsilon in (1000, 8, 1)
            },
            "each attack at one, no privacy and no lowered logits": _run(
                10, _ALONE, changes=("absent_class_offset=0",)
            ),
            "each attack at one, epsilon 1000": _run(10, _ALONE, epsilon=1000),
            "each attack at one, epsilon 8, float32": _run(
                10, _ALONE, epsilon=8, compression="float32"
            ),
            "each attack at one, epsilon 8, local_rate 0.25": _run(
                10, _ALONE, epsilon=8, changes=("local_rate=0.25",)
            ),
        },
    ),
    "scale": ScoreTable(
        "Fleet size, IID",
        (*_SCORES[:2], *_COSTS[1:]),
        {
            f"{clients} clients, {recipe}": _run(clients, recipe=recipe)
            for clients in (10, 50, 100, 500)
            for recipe in _RECIPES
        },
    ),
    "uneven": ScoreTable(
        "Uneven data",
        _SCORES,
        {
            f"{clients} clients, {split}, {recipe}": _run(clients, split, recipe=recipe)
            for clients, split in ((50, "dirichlet:0.5"), (50, "dirichlet:0.1"), (10, _ALONE))
            for recipe in _RECIPES
        },
    ),
    "claims": ScoreTable(
        "Further cases that the paper and its companion report",
        (*_SCORES, "rounds"),
        {
            "10 clients, paper, 500 rounds": _run(recipe="paper", rounds=500),
            "50 clients, Dirichlet 0.1, paper without FedProx": _run(
                50, "dirichlet:0.1", recipe="paper", changes=("proximal=0",)
            ),
            "50 clients, Dirichlet 0.1, paper with plain signs": _run(
                50, "dirichlet:0.1", recipe="paper", compression="sign"
            ),
            **{
                f"50 clients, Dirichlet 0.1, {share:.0%} flip, {recipe}": _run(
                    50, "dirichlet:0.1", poison=f"sign-flip:{share}", recipe=recipe
                )
                for share in (0.05, 0.2)
                for recipe in _RECIPES
            },
            **{
                f"20 clients, Dirichlet 0.5, 5% flip, {name}": _run(
                    20, "dirichlet:0.5", poison="sign-flip:0.05", aggregate=name
                )
                for name in ("median", "trimmed-mean", "multi-krum", "fltrust")
            },
        },
    ),
    "poisoning": ScoreTable(
        "20% bad clients of 20, Dirichlet 0.5",
        (*_SCORES, "backdoor_success"),
        {
            f"{poison}, {name}": _run(20, "dirichlet:0.5", poison=poison, **options)
            for poison in ("backdoor:0", *(f"{kind}:0.2" for kind in KINDS))
            for name, options in _RULES.items()
        },
    ),
    "significance": SignificanceTable(
        "Which differences are more than chance: 10 clients",
        {
            "the default less the paper's recipe, IID": TrialPair(_run(), _run(recipe="paper")),
            "the default less a central forest, IID": TrialPair(
                _run(), OnRawColumns("random forest")
            ),
            "our encoder less the paper's": TrialPair(_uneven(), _uneven(encoder="paper")),
            "one bit less float32": TrialPair(_uneven(), _uneven(compression="float32")),
            "the default less plain signs": TrialPair(_uneven(), _uneven(compression="sign")),
            "plain signs less the paper's threshold": TrialPair(
                _uneven(compression="sign"), _uneven(compression="paper")
            ),
            "own top-k less FedAvg": TrialPair(_uneven(compression="own-top-k"), _FED_AVG),
            "own top-k less public top-k": TrialPair(
                _uneven(compression="own-top-k"), _uneven(compression="top-k")
            ),
            "the residual": TrialPair(_uneven(), _uneven(changes=("residual_limit=0",))),
            **{
                f"{part}, when the Bot site leaves": TrialPair(
                    _run(10, _ALONE, leaves=BOT - 1),
                    _run(10, _ALONE, leaves=BOT - 1, changes=(change,)),
                    "least_recall",
                )
                for part, change in (
                    ("the residual", "residual_limit=0"),
                    ("drift correction", "drift_rate=0"),
                )
            },
        },
    ),
    "leakage": ScoreTable(
        "Leakage",
        ("rebuilt", "psnr", "blind_psnr", "membership"),
        {
            f"{name}, epsilon {epsilon or 'none'}": Leakage(view, epsilon)
            for epsilon in (None, 8)
            for view, name in (
                ("float", "one float update"),
                ("votes", "one client's votes"),
                ("sum", "the sum of ten"),
            )
        },
    ),
}
