"""A few texts of each experiment, on which a precision is tried. See `hooks.rounding`.

They do not depend on a run's seed, so that all seeds of a study get the same precision.
"""

from collections.abc import Callable

import numpy as np

from beliefprobe.experiments.estimates import Estimator
from beliefprobe.experiments.orders import Question
from beliefprobe.hooks import Query
from beliefprobe.hooks.loading.rounding import Contrasts
from beliefprobe.tasks.numbers import spelling

_GROUPS = 3


def anchored_items(estimator: Estimator) -> Contrasts:
    """An item with its low and its high anchor, up to the first digit of the estimate."""
    plan, groups = estimator.plan, []
    for number, item in enumerate(plan.items[:_GROUPS]):
        anchors = map(spelling.spell, (item.low_anchor, item.high_anchor))
        groups.append([Query(estimator.text(number, plan.middle, x).up_to_answer) for x in anchors])
    return groups


def reordered_lists(question: Callable[[int], Question], lists: int) -> Contrasts:
    """A list as it is given, in reverse, and with its first item last."""
    groups = []
    for asked in map(question, range(min(lists, _GROUPS))):
        given = np.arange(len(asked.items))
        groups.append([asked.query(order) for order in (given, given[::-1], np.roll(given, -1))])
    return groups
