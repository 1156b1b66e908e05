"""From the labels that files hold to the classes of a model."""

import functools
import re
import unicodedata
from collections.abc import Mapping

from edgedetect_shared.errors import UserError
from edgedetect_shared.model import classes as standard
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.text.tables import plain

BINARY = ("Benign", "Attack")
UNKNOWN_ATTACK = "Unknown attack"
# The class of the rows that have no label, in a column that names only the attacks.
NO_ATTACK = "(no attack)"
# A label fits a byte, and one value stands for an unknown attack.
MAX_CLASSES = 255
# Attacks outside a model's classes are strays while they are less than this share of all attacks,
# as Heartbleed and Infiltration are in CIC-IDS2017.
STRAY_SHARE = 0.01

_BENIGN = re.compile(
    r"benign\w*|normal(traffic|flow)?|background|legit(imate)?|natural|clean|(no|non|not)attack"
    r"|nonmalicious|0|false|no|none"
)
# The first pattern that the plain label matches gives its class.
_STANDARD_PATTERNS = {
    # The corrected release marks flows that carried no attack payload; its authors class them so.
    "attempted$": standard.BENIGN,
    "^ddos": standard.DDOS,
    "^dos": standard.DOS,
    "portscan": standard.PORT_SCAN,
    "^webattack|^bruteforceweb|xss|sqlinjection": standard.WEB_ATTACK,
    "patator|bruteforce": standard.BRUTE_FORCE,
    "^bot": standard.BOT,
}


def key_of(name: str) -> str:
    """Equal for two spellings of one heading or label, in any script."""
    try:
        return f"{float(name):.15g}"
    except ValueError:
        return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def is_benign(label: str) -> bool:
    return label == "-" or bool(_BENIGN.fullmatch(key_of(label)))


def is_unlabelled(label: str) -> bool:
    return key_of(label) in ("", "?", "na", "nan", "null", "nolabel", "unlabeled", "unlabelled")


@functools.lru_cache(maxsize=1024)
def standard_class(label: str) -> int | None:
    """Which of the seven classes a label of the CIC data sets belongs to."""
    if is_benign(label):
        return standard.BENIGN
    text = plain(label)
    return next(
        (each for regex, each in _STANDARD_PATTERNS.items() if re.search(regex, text)), None
    )


def choose_classes(counts: Mapping[str, int], wanted: str, cic: bool) -> tuple[str, ...]:
    """`wanted` is `auto`, `seven`, `own` or `binary`. A benign class comes first."""
    labelled = {label: count for label, count in counts.items() if not is_unlabelled(label)}
    if wanted == "seven" or (wanted == "auto" and cic and _fits_the_seven(labelled)):
        return CLASSES
    benign = sorted(filter(is_benign, labelled), key=lambda label: -labelled[label])[:1]
    if not benign and counts.get("", 0) > 0.05 * sum(counts.values()):
        benign = [NO_ATTACK]
    if wanted == "binary":
        if not benign:
            raise UserError(
                "No label means benign traffic, so the rows cannot be divided into benign and "
                "attack. Call that class Benign, normal or 0."
            )
        return (NO_ATTACK, BINARY[1]) if benign == [NO_ATTACK] else BINARY
    # Of several spellings, the most frequent names the class.
    spellings = sorted(labelled, key=labelled.__getitem__)
    others = {key_of(label): label for label in spellings if not is_benign(label)}
    if len(benign) + len(others) > MAX_CLASSES:
        raise UserError(
            f"The label column has over {MAX_CLASSES} different values. "
            "Name the column of classes with --label, or use --classes binary."
        )
    return (*benign, *(others[key] for key in sorted(others)))


def class_index(label: str, classes: tuple[str, ...]) -> int | None:
    """None if the row has no label, and `len(classes)` for a label outside the classes."""
    if is_unlabelled(label):
        return 0 if not label and NO_ATTACK in classes else None
    if is_benign(label) and is_benign(classes[0]):
        return 0
    if classes == CLASSES:
        return len(classes) if (found := standard_class(label)) is None else found
    if classes[1:] == BINARY[1:] and is_benign(classes[0]):
        return int(standard_class(label) != standard.BENIGN)
    keys = [*map(key_of, classes), key_of(label)]
    return keys.index(keys[-1])


def _fits_the_seven(counts: Mapping[str, int]) -> bool:
    found = [(standard_class(label), count) for label, count in counts.items()]
    attacks = sum(count for each, count in found if each != standard.BENIGN)
    return sum(count for each, count in found if each is None) <= STRAY_SHARE * attacks
