"""The paper's preparation of the data, which sees the pooled rows of all clients."""

import logging
from dataclasses import replace

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Floats, Integers, frozen
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.model.encoder import Encoder
from edgedetect_shared.system.extras import needing_extra

with needing_extra("lab"):
    from imblearn.under_sampling import RandomUnderSampler
    from scipy.stats import ks_2samp
    from sklearn.decomposition import IncrementalPCA
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_selection import RFE
    from sklearn.neighbors import NearestNeighbors

log = logging.getLogger(__name__)

KEPT_COLUMNS = 70
COMPONENTS = 35
ROWS_A_CLASS = 5_000
ROWS_A_SIDE = 7_500
NEIGHBOURS = 5
# The encoder is fitted on at most this many rows, and its columns are ranked on fewer still.
MAX_FITTED_ROWS, MAX_RANKED_ROWS = 200_000, 10_000


def fit_encoder(data: Dataset, seed: int, components: int | None = COMPONENTS) -> Encoder:
    """Median imputation, recursive feature elimination, standardisation and incremental PCA."""
    if len(data) < COMPONENTS:
        raise UserError(f"The paper's recipe needs at least {COMPONENTS} rows.")
    sample = data.take(np.random.default_rng(seed).permutation(len(data))[:MAX_FITTED_ROWS])
    medians = _medians(sample.rows)
    rows = _imputed(sample.rows, medians)
    forest = RandomForestClassifier(n_estimators=10, random_state=seed)
    ranking = RFE(forest, n_features_to_select=min(KEPT_COLUMNS, rows.shape[1]), step=10)
    ranking.fit(rows[:MAX_RANKED_ROWS], sample.labels[:MAX_RANKED_ROWS])
    kept = np.flatnonzero(ranking.support_)
    mean, deviation = (
        rows[:, kept].mean(axis=0, dtype=float),
        rows[:, kept].std(axis=0, dtype=float),
    )
    high = mean + np.where(deviation > 1e-5 * np.abs(mean), deviation, 1 + np.abs(mean))
    centre = frozen(np.zeros(len(kept)))
    encoder = Encoder(kept, frozen(mean), frozen(high), centre, medians=frozen(medians[kept]))
    if components is None:
        return encoder
    axes = IncrementalPCA(min(components, len(kept)), batch_size=4096).fit(encoder.encode(rows))
    return replace(encoder, projection=frozen(axes.components_.T))


def public_rows(data: Dataset, public: Integers) -> Dataset:
    """What the encoder may see under differential privacy, since it is published with the model."""
    if len(public) < COMPONENTS:
        raise UserError(
            f"Under differential privacy the paper's encoder is fitted on the public sample, which "
            f"has {len(public)} rows and needs {COMPONENTS}. Use more rows, or --encoder ramps."
        )
    log.info(
        "To keep the privacy budget, the paper's encoder is fitted on the public sample alone, "
        "and the classes are not balanced."
    )
    return data.take(public)


def balance(data: Dataset, encoder: Encoder, seed: int) -> Dataset:
    """Undersampling for the binary task, and SMOTE for any other."""
    return undersample(data, seed) if data.is_binary else smote(data, encoder, seed)


def smote(data: Dataset, encoder: Encoder, seed: int, rows_a_class: int = ROWS_A_CLASS) -> Dataset:
    """`rows_a_class` of each class: a sample of a large one, a small one filled up with blends."""
    random = np.random.default_rng(seed)
    classes = np.unique(data.labels)
    sample = data.take(_at_most(rows_a_class, data.labels, seed))
    medians = _medians(data.rows[random.permutation(len(data))[:MAX_FITTED_ROWS]])
    parts = []
    for label in classes:
        rows = _imputed(sample.rows[sample.labels == label], medians)
        parts += [rows, _blends(rows, encoder.encode(rows), rows_a_class - len(rows), random)]
    return replace(data, rows=np.concatenate(parts), labels=classes.repeat(rows_a_class), groups={})


def undersample(data: Dataset, seed: int, rows_a_side: int = ROWS_A_SIDE) -> Dataset:
    """As many benign rows as attack rows, for the binary task."""
    benign = data.labels == BENIGN
    count = min(rows_a_side, int(benign.sum()), int((~benign).sum()))
    return data.take(_at_most(count, benign, seed))


def columns_that_differ(sample: Dataset, whole: Dataset, level: float = 0.05) -> list[str]:
    """The Kolmogorov-Smirnov check of a sample, with Bonferroni's correction for many columns."""
    tests = ks_2samp(np.nan_to_num(sample.rows), np.nan_to_num(whole.rows), method="asymp")
    return [whole.columns[i] for i in np.flatnonzero(tests.pvalue < level / len(whole.columns))]


def _blends(rows: Floats, inputs: Floats, count: int, random: np.random.Generator) -> Floats:
    """Points between rows and their neighbours. imbalanced-learn's SMOTE draws the way uniformly.

    The way towards the neighbour is Beta(1, s)-distributed, where s is how much sparser the row's
    surroundings are than is typical: so a blend stays near a lonely row, and spreads in a crowd.
    """
    origins = random.integers(len(rows), size=count)
    if not count or len(rows) == 1:
        return rows[origins]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(rows) - 1)).fit(inputs)
    distances, neighbours = search.kneighbors()
    sparsity = distances.mean(axis=1) + 1e-9
    way = random.beta(1, (sparsity / np.median(sparsity)).clip(0.5, 10)[origins])[:, None]
    targets = neighbours[origins, random.integers(neighbours.shape[1], size=count)]
    blends: Floats = (rows[origins] + way * (rows[targets] - rows[origins])).astype(np.float32)
    return blends


def _at_most(count: int, labels: np.ndarray, seed: int) -> Integers:
    """The indices of so many rows of each label, or of all that it has."""
    classes, sizes = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        raise UserError("All the rows are of one class. Add benign rows and attack rows.")
    wanted = dict(zip(classes, sizes.clip(max=count), strict=True))
    sampler = RandomUnderSampler(sampling_strategy=wanted, random_state=seed)
    chosen: Integers = sampler.fit_resample(np.arange(len(labels))[:, None], labels)[0].ravel()
    return chosen


def _medians(rows: Floats) -> Floats:
    columns = (column[np.isfinite(column)] for column in rows.T)
    return frozen([np.median(column) if len(column) else 0 for column in columns])


def _imputed(rows: Floats, medians: Floats) -> Floats:
    return np.where(np.isfinite(rows), rows, medians)
