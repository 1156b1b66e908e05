"""Refuses a compression rule, an aggregation rule and a cipher that cannot work together."""

from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import GlobalState, TrainingSettings
from edgedetect_shared.learning.aggregation import aggregation_named
from edgedetect_shared.learning.coding import vote_length
from edgedetect_shared.learning.compression import compression_named
from edgedetect_shared.learning.interfaces import FLOAT_BITS, AdditiveCompression, RoundInfo
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.baselines import BASELINE_CIPHERS, CIPHERS
from edgedetect_shared.system import own_code


def check_combination(
    compression: str, aggregation: str, group_size: int, cipher: str, on_daemons: bool = False
) -> None:
    rule, combiner = compression_named(compression), aggregation_named(aggregation)
    rule_name = own_code.display_name(compression)
    option = f"--aggregate {own_code.display_name(aggregation)}"
    if combiner.sums_only and group_size > 1:
        raise UserError(
            f"{option} sees one sum of all clients, so --group-size has no effect. Leave it out, "
            "or use a robust rule such as median."
        )
    if cipher == "none":
        return
    if not isinstance(rule, AdditiveCompression):
        raise UserError(
            f"The rule {rule_name} sends bytes that the server must decode one client at a time, "
            f"and {cipher} gives it only their sum. Use --encryption none, or a rule that "
            "subclasses AdditiveCompression."
        )
    if (rule.bits == FLOAT_BITS or combiner.weighted) and not CIPHERS[cipher].sums_floats:
        raise UserError(
            "Paillier sums whole numbers only, and "
            f"{option if combiner.weighted else f'the rule {rule_name}'} needs fractions. "
            "Use --encryption ckks or none (for `fleet init`, --baseline ckks or none)."
        )
    if not combiner.sums_only and group_size == 1:
        raise UserError(
            f"{option} would decrypt each client's update singly, so the encryption would hide "
            "nothing. Add --group-size 3, or use --encryption none."
        )
    if on_daemons and cipher == "paillier" and aggregation != "mean":
        raise UserError(
            f"On daemons, the key holders decrypt one sum of all clients and vouch for its mean, "
            f"so {option} cannot run under paillier. Use the encryption none, ckks or "
            "paillier-per-coordinate."
        )
    if on_daemons and combiner.weighted and rule.bits != FLOAT_BITS:
        raise UserError(
            "On daemons, encrypted updates can be weighted by their rows only with the compression "
            "rule float32. Use that rule, or the encryption none."
        )


def check_upload_fits(model: Model, settings: TrainingSettings, cipher: str, key_bits: int) -> None:
    """A node would otherwise find this out only after minutes of encrypting."""
    name = settings.compression
    if own_code.is_own(name) and not own_code.is_loaded(name):
        return
    if not isinstance(rule := compression_named(name), AdditiveCompression):
        return
    length = vote_length(rule, RoundInfo(GlobalState.start(model), settings))
    if length > (most := BASELINE_CIPHERS[cipher].most_values(key_bits)):
        raise UserError(
            f"Each client would send {length:,} values, and under {cipher} a message holds at most "
            f"{most:,}. Use a smaller model, or the encryption paillier or none."
        )
