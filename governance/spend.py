"""Spending against the caps, and the alerts about it. `sessions.store.charges` enforces the caps."""

from dataclasses import dataclass

from django.db.models import Sum

from governance.trust import policy, scores
from sessions.engine.limits import caps
from sessions.engine.numbers import dollars
from sessions.models import Charge, Session
from sessions.store import charges, events

UNITS = {"dollars": "Dollars", "tokens": "Tokens", "api_calls": "API calls"}
_NOUNS = {"dollars": "", "tokens": " tokens", "api_calls": " API calls"}
ALERT_SHARE = 0.8
BURN_AFTER = 5
"""Fewer experiments than this give no rate to speak of."""
BURN_MARGIN = 1.05
RECENT_CHARGES = 51


def _figure(unit: str, value: float) -> str:
    return dollars(value) if unit == "dollars" else f"{value:,.0f}"


@dataclass(frozen=True)
class Meter:
    unit: str
    spent: float
    """Reservations included."""
    cap: float | None = None
    unknown: bool = False
    """Part of it has no price, so `spent` is only what counts towards the cap."""

    @property
    def label(self) -> str:
        return UNITS[self.unit]

    @property
    def share(self) -> float:
        return self.spent / self.cap if self.cap else 0.0

    @property
    def high(self) -> bool:
        return self.share >= ALERT_SHARE - 1e-9

    @property
    def figures(self) -> str:
        spent = _figure(self.unit, self.spent)
        if self.unknown:
            spent = f"an unknown sum, counted as {spent}" if self.spent else "an unknown sum"
        return spent if self.cap is None else f"{spent} of {_figure(self.unit, self.cap)}"

    def __str__(self) -> str:
        return self.figures + _NOUNS[self.unit]


def meters(session: Session) -> list[Meter]:
    """One for each unit that has a cap or any spending."""
    cap = caps(session.spec)
    every = (
        Meter(u, getattr(session, u), getattr(cap, u), u == "dollars" and session.unpriced) for u in UNITS
    )
    return [meter for meter in every if meter.spent or meter.unknown or meter.cap is not None]


def observe_charge(session: Session, charge: Charge) -> None:
    if charge.kind != charges.OPINION:  # Its cost follows the size of the change.
        _look_for_anomaly(session, charge)
    for meter in meters(session):
        if meter.high:
            _alert_once(
                session, "threshold", meter, f"Spending has reached {meter.share:.0%} of a cap: {meter}."
            )
        elif reach := _reach(session, meter):
            ends = f"At this rate a cap ends the session at about experiment {reach:,}"
            _alert_once(
                session, "burn_rate", meter, f"{ends} of {session.spec.max_iterations:,}: {meter} so far."
            )


def _look_for_anomaly(session: Session, charge: Charge) -> None:
    is_run = charge.kind in (charges.RUN, charges.HOLDOUT)
    # Each keep empties a model's prompt cache, which multiplies the dollars of a call but not its tokens.
    units = ["tokens"] if charge.tokens and not is_run else list(UNITS)
    same_kind = session.charges.filter(kind=charge.kind, settled=True).exclude(id=charge.id)
    earlier = list(same_kind.order_by("-id").values(*units)[:RECENT_CHARGES])
    for unit in units:
        if usual := policy.anomaly(spent := getattr(charge, unit), [row[unit] for row in earlier]):
            if is_run and _known_to_be_dear(session, charge.number or session.best_number):
                return
            what = "run" if is_run else "call of the modifier"
            why = f"One {what} cost {Meter(unit, spent)}, where {Meter(unit, usual)} is usual."
            _alert(session, "anomaly", next(m for m in meters(session) if m.unit == unit), why)
            scores.record(session, policy.Cause.COST_ANOMALY, why, charge.number)
            return


def _known_to_be_dear(session: Session, number: int | None) -> bool:
    """Whether the experiment already has a cost anomaly. Its repeats must not add more."""
    anomalies = (entry for entry in scores.history(session) if entry.cause == policy.Cause.COST_ANOMALY)
    return number is not None and any(entry.iteration == number for entry in anomalies)


def _reach(session: Session, meter: Meter) -> int:
    """The experiment at which the cap will be met, if that is clearly before the session's other limits."""
    if not meter.cap or session.stop_reason or session.iterations < BURN_AFTER:
        return 0
    paid_for = session.iterations + 1
    progress = max(paid_for / session.spec.max_iterations, session.seconds / session.spec.budget)
    if meter.spent / progress <= BURN_MARGIN * meter.cap:
        return 0
    # The baseline's runs are paid once, so they are no part of the rate.
    once: float = session.charges.filter(number=None).aggregate(sum=Sum(meter.unit))["sum"] or 0
    if once + (meter.spent - once) / progress <= BURN_MARGIN * meter.cap:
        return 0
    return int(paid_for * (meter.cap - once) / (meter.spent - once))


def _alert_once(session: Session, kind: str, meter: Meter, message: str) -> None:
    """A rebaseline may change the caps, so each epoch has its own."""
    sent = (event.data for event in session.events.filter(type=events.COST_ALERT))
    if not any((data["kind"], data["epoch"]) == (kind, session.epoch) for data in sent):
        _alert(session, kind, meter, message)


def _alert(session: Session, kind: str, meter: Meter, message: str) -> None:
    data = {"name": session.name, "kind": kind, "message": message, "epoch": session.epoch}
    spending = {"unit": meter.unit, "cap": meter.cap, "total_cost": session.cost.as_json()}
    events.emit(session, events.COST_ALERT, data | spending)
