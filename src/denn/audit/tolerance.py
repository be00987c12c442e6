"""How far the training loss of an honest replay may lie from its record.

Another processor rounds differently, and training amplifies the difference. At worst the replay is
then as independent of the record as another seed is, so the shipped seeds give the tolerance. The
record under test is never among them: a falsified value would widen its own tolerance.
"""

import math
import statistics
from collections.abc import Sequence

from scipy import special

from denn.analysis.summary import SMALLEST_LOSS

FALSE_ALARM_PROBABILITY = 0.01  # per replay, if it were independent and the loss log-normal
MIN_LOSS_FACTOR = 1.01
MAX_FACTOR_WITH_POWER = 1.5


def compute_loss_factor(
    seed_losses: Sequence[Sequence[float]], epoch_index: int, epoch_count: int
) -> float:
    """Return the ratio that two honest losses of one epoch may have, or infinity if unknown.

    This is Student's prediction interval for the difference of two log losses, so few seeds give a
    wide interval. The standard deviation is the largest of this epoch and its neighbours, since
    an unstable network's loss spikes in different epochs.

    Args:
        seed_losses: The training loss by epoch of each other seed.
        epoch_index: The epoch, from 0.
        epoch_count: How many epochs the replay compares, for the Bonferroni correction.
    """
    if len(seed_losses) < 2 or min(map(len, seed_losses)) <= epoch_index:
        return math.inf
    window = slice(max(0, epoch_index - 1), epoch_index + 2)
    deviation = max(
        statistics.stdev(math.log(max(loss, SMALLEST_LOSS)) for loss in losses)
        for losses in zip(*(history[window] for history in seed_losses), strict=False)
    )
    probability = 1 - FALSE_ALARM_PROBABILITY / epoch_count / 2
    exponent = float(special.stdtrit(len(seed_losses) - 1, probability)) * math.sqrt(2) * deviation
    return max(MIN_LOSS_FACTOR, math.exp(min(exponent, 100)))  # capped, so that it cannot overflow
