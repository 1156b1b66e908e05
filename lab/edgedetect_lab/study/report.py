"""The study's results as Markdown."""

from collections.abc import Sequence
from statistics import mean

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.study.tables import ScoreTable, SignificanceTable, StudyTable
from edgedetect_lab.study.trials import TARGET_ACCURACY, Figures, Trial

# Each trial's figures, in the order of the seeds.
Results = dict[Trial, list[Figures]]

# The heading and number format of each figure. The others are a class's recall.
_COLUMNS = {
    "accuracy": ("accuracy", ".4f"),
    "balanced_accuracy": ("balanced accuracy", ".4f"),
    "repeats": ("share of test rows left out", ".2f"),
    "macro_f1": ("macro F1", ".3f"),
    "known_macro_f1": ("macro F1 of the known classes", ".3f"),
    "least_recall": ("least recall", ".3f"),
    "false_positive_rate": ("false positive rate", ".4f"),
    "upload_bytes_per_round": ("bytes a round", ",.0f"),
    "rounds": (f"rounds to {TARGET_ACCURACY}", ".0f"),
    "bytes": (f"bytes to {TARGET_ACCURACY}", ",.0f"),
    "seconds": ("CPU seconds a round", ".2f"),
    "backdoor_success": ("marked attacks missed", ".2f"),
    "rebuilt": ("variance rebuilt", "z.2f"),
    "psnr": ("PSNR in dB", ".1f"),
    "blind_psnr": ("PSNR of a blind guess", ".1f"),
    "chosen": ("value chosen in each seed", "g"),
    "unknown_attacks_found": ("unknown attacks found", ".1f"),
    "membership": ("membership AUC", ".2f"),
    "uniform": ("a uniform fifth", ".0f"),
    "undersampled": ("undersampled", ".0f"),
}


def render(train: Dataset, test: Dataset, tables: Sequence[tuple[StudyTable, Results]]) -> str:
    lines = [
        "# Study",
        "",
        f"Training: {train.describe()}. Test: {test.describe()}.",
        "",
        "A cell is the mean over the seeds, with the least and the greatest in brackets. Bytes are",
        "one client's upload. A column that is named after a class holds that class's recall.",
    ]
    for table, results in tables:
        lines += ["", f"## {table.title}", ""]
        if isinstance(table, ScoreTable):
            lines += _score_lines(table, results)
        else:
            lines += _significance_lines(table, results)
    return "\n".join(lines) + "\n"


def _score_lines(table: ScoreTable, results: Results) -> list[str]:
    rows = [
        [name, *(_cell(column, results[trial]) for column in table.columns)]
        for name, trial in table.rows.items()
    ]
    return _markdown(["", *map(_heading, table.columns)], rows)


def _significance_lines(table: SignificanceTable, results: Results) -> list[str]:
    from edgedetect_lab import significance  # Needs the lab extra.

    differences = {}
    for name, (trial, baseline, figure) in table.rows.items():
        scores, baseline_scores = (
            {seed: run[figure] for seed, run in enumerate(results[each]) if figure in run}
            for each in (trial, baseline)
        )
        if difference := significance.paired_difference(baseline_scores, scores):
            differences[name] = difference
    adjusted = significance.adjusted_by_holm(differences)
    rows = [
        [name, _heading(row.figure), str(adjusted[name].seeds), adjusted[name].describe()]
        if name in adjusted
        else [name, _heading(row.figure), "0", "diverged"]
        for name, row in table.rows.items()
    ]
    headings = ["", "figure", "seeds", "difference (95% interval)"]
    return [*_markdown(headings, rows), "", significance.CAVEAT]


def _markdown(headings: list[str], rows: list[list[str]]) -> list[str]:
    first, *others = ("| " + " | ".join(cells) + " |" for cells in (headings, *rows))
    return [first, "|---" * len(headings) + "|", *others]


def _heading(column: str) -> str:
    return _COLUMNS[column][0] if column in _COLUMNS else column


def _cell(column: str, runs: list[Figures]) -> str:
    values = [run[column] for run in runs if column in run]
    if not any(runs):
        return "diverged"
    if not values:
        return "never" if column in ("rounds", "bytes") else ""
    _, form = _COLUMNS.get(column, (column, ".3f"))
    if column == "chosen":
        return ", ".join(f"{value:{form}}" for value in values)
    least, middle, most = (f"{each(values):{form}}" for each in (min, mean, max))
    text = middle if least == most else f"{middle} ({least} to {most})"
    return text if len(values) == len(runs) else f"{text}, in {len(values)} of {len(runs)} seeds"
