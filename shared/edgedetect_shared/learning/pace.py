"""How long a round's steps are, and when a fleet may stop taking them."""

import numpy as np

from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import GlobalState

# One site's news hardly shows in a large fleet's sum, so a woken fleet always gives it this long.
MIN_ROUNDS_AWAKE = 50
# Sites that contradict each other never come to rest unaided.
MAX_ROUNDS_AWAKE = 200
# A model has stopped learning when, over about so many rounds, its typical weight has moved by
# less than this many votes' worth.
TRAIL_ROUNDS, RESTING_VOTES = 20, 1.0


def pace(state: GlobalState, settings: TrainingSettings) -> float:
    """The factor on `scale` and `local_rate`.

    From random weights it starts at 1 and falls smoothly to `settled_pace`, where it stays for
    good. A trained model starts there. The power is of integers, so all processors agree on it.
    """
    if not state.from_scratch:
        return settings.settled_pace
    youth = settings.settling_rounds**4 / (settings.settling_rounds**4 + state.step**4)
    return settings.settled_pace + (1 - settings.settled_pace) * youth


def should_rest(state: GlobalState, rounds_awake: int, settings: TrainingSettings) -> bool:
    """Whether there is nothing more to learn, `rounds_awake` counted rounds after waking."""
    if rounds_awake < MIN_ROUNDS_AWAKE:
        return False
    moved = float(np.sqrt(np.square(state.weights - state.trail).mean()))
    still = moved < RESTING_VOTES * settings.scale * settings.settled_pace
    return still or rounds_awake >= MAX_ROUNDS_AWAKE
