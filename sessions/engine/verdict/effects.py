"""What changes usually do in this session, and so what a lead of a given size means.

A change does nothing, or helps or harms by one of a few rough sizes. How common each is starts from a guess,
and is learnt from the screens. Everything here is in deviations of one reading.
"""

import math

SHARES = {
    0.0: 0.45,
    0.6: 0.05,
    1.5: 0.045,
    3.0: 0.03,
    7.0: 0.012,
    20.0: 0.008,
    -0.6: 0.12,
    -1.5: 0.12,
    -3.0: 0.1,
    -7.0: 0.045,
    -20.0: 0.02,
}
"""The guess, by size."""
GUESS = 20
"""The screens that the guess is worth."""
MEMORY = 0.995
LOW = -2.0
"""A screen this far behind is clearly low."""
_KINDS = [(size, (size / 3) ** 2) for size in SHARES]
_FURTHEST = 30.0


class Effects:
    def __init__(self) -> None:
        self._guess = [GUESS * share for share in SHARES.values()]
        self._counts = self._guess

    def chance(self, lead: float, variance: float) -> float:
        """That a change is a real gain, given its lead and the variance of that."""
        if lead > _FURTHEST:  # It is cut to that size, and its error must shrink with it.
            variance = max(variance * (_FURTHEST / lead) ** 2, 0.01)
        return sum(p for p, (size, _) in zip(self._explain(lead, variance), _KINDS, strict=True) if size > 0)

    @property
    def low(self) -> float:
        """The share of screens that are expected to be clearly low."""
        return sum(n for n, size in zip(self._counts, SHARES, strict=True) if size < LOW) / sum(self._counts)

    def learn(self, lead: float, variance: float) -> tuple[float, float]:
        """Take in a screen's lead over the state that it edits.

        Many changes do little, so a screen also says something of that state. This gives how far off its
        level seems, and the share of a reading that this is worth: about a third, or none after a large lead.
        """
        chances = self._explain(lead, variance)
        self._counts = [
            guess + MEMORY * (count - guess) + chance
            for guess, count, chance in zip(self._guess, self._counts, chances, strict=True)
        ]
        pulls = [(p / (variance + width), size) for p, (size, width) in zip(chances, _KINDS, strict=True)]
        weight = sum(pull for pull, size in pulls if abs(size) < 5) / 2
        off = sum(pull * (lead - size) for pull, size in pulls if abs(size) < 5)
        return (off / weight, weight) if weight > 0.05 else (0.0, 0.0)

    def _explain(self, lead: float, variance: float) -> list[float]:
        """Bayes' rule: the chance of each size."""
        lead = min(max(lead, -_FURTHEST), _FURTHEST)
        odds = [
            count * math.exp(-((lead - size) ** 2) / (2 * (variance + width))) / math.sqrt(variance + width)
            for count, (size, width) in zip(self._counts, _KINDS, strict=True)
        ]
        total = sum(odds)
        return [one / total for one in odds]
