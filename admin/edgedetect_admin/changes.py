"""Each way that an operator changes a fleet. Every one signs the next roster."""

import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgedetect_admin.folder import BOOK_FILE, BRIDGE_SUFFIX, Book, Bridge, Folder
from edgedetect_admin.holders import choose_holders, too_small
from edgedetect_shared.crypto.threshold import Share, ThresholdKey, deal
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import GlobalState, TrainingSettings
from edgedetect_shared.learning.aggregation import aggregation_named
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol import roster as rosters
from edgedetect_shared.protocol.address import Broker
from edgedetect_shared.protocol.baselines import BASELINE_CIPHERS
from edgedetect_shared.protocol.combinations import check_combination, check_upload_fits
from edgedetect_shared.protocol.envelope import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.roster import (
    BaselineExperiment,
    CipherName,
    Committee,
    Origin,
    Roster,
)
from edgedetect_shared.system import own_code
from edgedetect_shared.system.progress import progress_bar

log = logging.getLogger(__name__)

# Above this many agents, a holder verifies more in a round than a Pi should be asked to.
LARGE_FLEET = 100
MAX_CERTIFICATE_NAME = 64
SECONDS_A_DAY = 86_400

# (bits, threshold, holders, serial) -> a key and its shares
Dealer = Callable[[int, int, int, int], tuple[ThresholdKey, list[Share]]]


def deal_with_progress(
    bits: int, threshold: int, holders: int, serial: int
) -> tuple[ThresholdKey, list[Share]]:
    with progress_bar("Generating the encryption key") as update:
        return deal(bits, threshold, holders, serial, lambda: update(advance=1))


def create(
    path: Path,
    book: Book,
    agents: Sequence[str],
    model: Model,
    *,
    servers: Sequence[str] = (),
    training: TrainingSettings | None = None,
    baseline: CipherName | None = None,
    weighted: bool = False,
    aggregation: str = "mean",
    group_size: int = 1,
    dealer: Dealer = deal_with_progress,
) -> Folder:
    """Create the operator's folder. If anything fails, no folder is left behind."""
    if weighted and aggregation not in ("mean", "weighted"):
        raise UserError("--weighted and --aggregate name two rules. Leave one of them out.")
    aggregation = "weighted" if weighted else aggregation
    if (aggregation, group_size) != ("mean", 1) and not baseline:
        raise UserError(
            "Updates can be weighted, or combined by another rule than the mean, only in an "
            "experiment. Add --baseline none or --baseline ckks."
        )
    weighted = aggregation_named(aggregation).weighted
    if group_size > 1 and len(agents) < group_size * aggregation_named(aggregation).least_updates:
        raise UserError(
            f"{len(agents)} agents make too few groups of {group_size} for this aggregation rule. "
            "Name more agents, or use smaller groups."
        )
    other_rule = "" if aggregation in ("mean", "weighted") else aggregation
    if baseline and (servers or book.holders):
        raise UserError(
            "With --baseline, the aggregator decrypts the sum itself. Leave out --holder and "
            "--server."
        )
    if (path / BOOK_FILE).exists():
        raise UserError(f"{path} already holds a fleet. Add nodes with `edgedetect fleet enroll`.")
    if path.exists() and any(path.iterdir()):
        raise UserError(f"{path} is not empty. Name a new folder with --dir.")
    check_names([book.name])
    check_names([*agents, *servers])
    if book.aggregator_host not in ("", *agents):
        raise UserError(
            f"--aggregator-host must name one of the agents, and '{book.aggregator_host}' is not "
            "one."
        )
    _check_broker(book.broker, book.broker_names)
    _check_model(model)
    training, experiment = training or TrainingSettings(), None
    if baseline:
        check_upload_fits(model, training, baseline, book.key_bits)
        key = BASELINE_CIPHERS[baseline].new_key(book.key_bits)
        experiment = BaselineExperiment(baseline, key, weighted, other_rule, group_size)
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".fleet-") as scratch:
        folder = Folder(Path(scratch) / "fleet", book)
        book.first_model = model.digest.hex()
        folder.found()
        folder.keep_model(model)
        empty = Roster(
            counter=0,
            aggregator=folder.admit(rosters.AGGREGATOR),
            agents={name: folder.admit(name) for name in agents},
            servers={name: folder.admit(name) for name in servers},
            key=None,
            committees=(),
            min_senders=3,
            origin=Origin(1, model.digest),
            training=training,
            baseline=experiment,
        )
        _sign_with_holders(folder, empty, dealer)
        folder.path = folder.path.replace(path.resolve())
    return folder


def enroll(
    folder: Folder, names: Sequence[str], as_servers: bool, dealer: Dealer = deal_with_progress
) -> list[str]:
    """Returns the names that were not enrolled before."""
    roster = folder.roster
    new = [name for name in dict.fromkeys(names) if name not in roster.nodes]
    if new:
        check_names([*roster.nodes, *new])
        role = "servers" if as_servers else "agents"
        keys = getattr(roster, role) | {name: folder.admit(name) for name in new}
        _sign_with_holders(folder, replace(roster, **{role: keys}), dealer)
    return new


def revoke(
    folder: Folder,
    names: Sequence[str],
    dealer: Dealer = deal_with_progress,
    tolerance: int | None = None,
) -> None:
    """A host's bridge is revoked with it. Revoking a host again only updates the bundles."""
    roster, book = folder.roster, folder.book
    _check_enrolled(sorted({*names} - {*book.bridges, *book.revoked_names}), roster)
    book.bridges = {site: each for site, each in book.bridges.items() if site not in names}
    if not roster.nodes.keys() & names:
        folder.refresh()
        return
    folder.book.holders = [name for name in folder.book.holders if name not in names]
    agents, servers = (
        {name: key for name, key in keys.items() if name not in names}
        for keys in (roster.agents, roster.servers)
    )
    _sign_with_holders(folder, replace(roster, agents=agents, servers=servers), dealer, tolerance)


def rotate(
    folder: Folder,
    holders: Sequence[str] = (),
    key_bits: int | None = None,
    dealer: Dealer = deal_with_progress,
    tolerance: int | None = None,
    older_than_days: float | None = None,
) -> None:
    # A key that is dated in the future was dealt by a wrong clock, and may be of any age.
    age_days = (time.time() - folder.book.key_dealt) / SECONDS_A_DAY
    if older_than_days is not None and (not folder.roster.key or 0 <= age_days < older_than_days):
        return
    folder.book.holders = list(holders) or folder.book.holders
    folder.book.key_bits = key_bits or folder.book.key_bits
    _sign_with_holders(folder, folder.roster, dealer, tolerance, new_key=True)


def set_aggregator_host(folder: Folder, name: str, dealer: Dealer = deal_with_progress) -> None:
    """Name the agent that runs beside the aggregator, or none. A share that it holds is retired."""
    book, roster = folder.book, folder.roster
    if name == book.aggregator_host:
        return
    if name and name not in roster.agents:
        log.warning("%s is not an agent yet. It will get no key share when you enroll it.", name)
    book.aggregator_host = name
    book.holders = [each for each in book.holders if each != name]
    _sign_with_holders(folder, roster, dealer)


def amend(folder: Folder, **fields: Any) -> None:
    """With no fields, this only reopens the current state."""
    _sign(folder, replace(folder.roster, **fields))


def configure(folder: Folder, training: TrainingSettings | None, min_senders: int | None) -> None:
    """A `min_senders` of 0 returns to the default. Signs nothing if nothing changes."""
    roster, before = folder.roster, folder.book.min_senders
    if min_senders is not None:
        folder.book.min_senders = min_senders or None
    if folder.book.min_senders != before or training not in (None, roster.training):
        amend(folder, training=training or roster.training)


def renew(folder: Folder, broker: str | None, broker_names: Sequence[str]) -> None:
    book = folder.book
    book.broker, book.broker_names = broker or book.broker, list(broker_names) or book.broker_names
    _check_broker(book.broker, book.broker_names)
    folder.refresh()


def bridge(folder: Folder, site: str, address: str | None, nodes: Sequence[str]) -> None:
    """Set a site's own broker and the nodes behind it. With no address, revoke that broker."""
    if address is None:
        if nodes:
            raise UserError(
                "Also give --address, the address at which these nodes reach the site's broker."
            )
        if folder.book.bridges.pop(site, None) is None and site not in folder.book.revoked_names:
            sites = ", ".join(folder.book.bridges) or "none"
            raise UserError(
                f"'{site}' has no broker of its own, so nothing was revoked. The sites that have "
                f"one are: {sites}."
            )
    else:
        check_names([site])
        if len(site + BRIDGE_SUFFIX) > MAX_CERTIFICATE_NAME:
            raise UserError(f"'{site}' is too long for a certificate. Choose a shorter name.")
        _check_broker(address, ())
        _check_enrolled(nodes, folder.roster)
        folder.book.bridges[site] = Bridge(address, sorted(set(nodes)))
    folder.refresh()


def roll_back(folder: Folder, model: Model) -> None:
    _check_model(model)
    folder.keep_model(model)
    amend(folder, origin=Origin(folder.roster.counter + 1, model.digest))


def _sign_with_holders(
    folder: Folder,
    draft: Roster,
    dealer: Dealer,
    tolerance: int | None = None,
    new_key: bool = False,
) -> None:
    """Choose the key holders, and make a new key if they change.

    The fleet's tolerance never falls unless `tolerance` is given.
    """
    book, counter = folder.book, draft.counter + 1
    if len(draft.agents) > rosters.MAX_NODES:
        raise UserError(
            f"A fleet can have at most {rosters.MAX_NODES:,} agents. Start a second fleet for the "
            "others."
        )
    _check_compression(draft)
    _check_enrolled(book.holders, draft)
    if tolerance is None:
        tolerance = max(book.tolerance, draft.key.tolerance if draft.key else 0)
    holders = choose_holders(draft, book.holders, tolerance, book.aggregator_host)
    if book.aggregator_host in holders:
        log.warning(
            "%s holds a key share on the aggregator's host. Anyone who breaks into that host "
            "controls both, so the fleet tolerates one compromised node fewer than it reports.",
            book.aggregator_host,
        )
    if new_key and draft.baseline:
        raise UserError("An experiment has no key holders, so there is no key to rotate.")
    if new_key and not holders:
        raise UserError(too_small(tolerance, book.aggregator_host))
    key, committees = draft.key, draft.committees
    shares: list[Share] | None = None
    if not holders:
        key, shares = None, []
    elif new_key or holders != list(draft.holders):
        threshold = rosters.THRESHOLDS[len(holders)]
        key, shares = dealer(book.key_bits, threshold, len(holders), counter)
        book.key_dealt = int(time.time())
        committee = Committee(counter, threshold, tuple((h, draft.nodes[h]) for h in holders))
        if not committees or replace(committees[-1], since=counter) != committee:
            committees = (*committees, committee)[-rosters.MAX_COMMITTEES :]
    book.tolerance = key.tolerance if key else tolerance
    _sign(folder, replace(draft, key=key, committees=committees), shares)


def _sign(folder: Folder, draft: Roster, shares: Sequence[Share] | None = None) -> None:
    """Set the counter and `min_senders`, and sign. `shares` replace any undelivered key shares."""
    _check_compression(draft)
    book, holders = folder.book, draft.holders
    tolerance = draft.key.tolerance if draft.key else book.tolerance
    least = book.min_senders or rosters.default_min_senders(len(draft.agents), tolerance)
    if not 3 <= least <= rosters.MAX_NODES:
        raise UserError(
            "A round needs at least 3 senders. With only two, each could work out the other's "
            "update from the sum."
        )
    if least < tolerance + 3:
        log.warning(
            "With only %d updates in a sum, compromised nodes could learn much about one site's "
            "update. Consider a higher --min-senders.",
            least,
        )
    if len(draft.agents) > LARGE_FLEET and not draft.servers.keys() >= set(holders):
        log.warning(
            "In a fleet this large, a key holder has too much work for a Pi. Add servers as key "
            "holders with `fleet enroll --server`."
        )
    if shares is not None:
        folder.give_shares(holders, shares)
    folder.sign(replace(draft, counter=draft.counter + 1, min_senders=least))


def _check_compression(roster: Roster) -> None:
    baseline = roster.baseline
    names = roster.training.compression, baseline.aggregation_name if baseline else "mean"
    # A user's rule was checked when its experiment was prepared, and may not be loaded here.
    if all(own_code.is_loaded(name) for name in names if own_code.is_own(name)):
        group_size, cipher = (baseline.group_size, baseline.name) if baseline else (1, "paillier")
        check_combination(*names, group_size, cipher, on_daemons=True)


def _check_enrolled(names: Iterable[str], roster: Roster) -> None:
    for name in names:
        if name not in roster.nodes:
            raise UserError(f"'{name}' is not in the fleet. `fleet status` lists its nodes.")


def check_names(names: Sequence[str]) -> None:
    """Letter case does not tell names apart, since some file systems ignore it."""
    taken = {rosters.OPERATOR, rosters.AGGREGATOR, rosters.BROKER}
    for name in names:
        if not re.match(rosters.NAME_PATTERN, name):
            raise UserError(
                f"{name!r} cannot be a name: use up to 64 letters, digits, dots, dashes and "
                "underscores, starting with a letter or a digit."
            )
        if name.lower() in taken:
            raise UserError(f"The name '{name}' is taken. Choose another.")
        taken.add(name.lower())


def _check_broker(address: str, other_names: Sequence[str]) -> None:
    try:
        Broker.parse(address)
        for name in other_names:
            Broker.parse(f"[{name}]" if ":" in name else name)
    except ValueError as error:
        raise UserError(f"{error}.") from error


def _check_model(model: Model) -> None:
    """A checkpoint holds the model, its training state and a certificate naming each sender."""
    if (
        len(model.to_bytes()) + len(GlobalState.start(model).to_bytes())
        > MAX_MESSAGE_BYTES - 70 * rosters.MAX_NODES
    ):
        raise UserError(
            f"A model of {model.parameters:,} parameters does not fit in the fleet's messages, "
            f"which hold at most {MAX_MESSAGE_BYTES >> 20} MiB. Use fewer hidden units."
        )
