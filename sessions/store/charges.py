"""Reserving a cost before it is spent, and settling it afterwards."""

from sessions.engine.cost import FREE, Allowance, CapReached, Cost
from sessions.engine.limits import caps
from sessions.governor import Governor
from sessions.models import Charge, Session

RUN = "run"
HOLDOUT = "holdout"
OPINION = "second opinion"


def likely(session: Session, kind: str) -> Cost:
    """What the next one of this kind may cost: the most of the last five."""
    if not session.cost:
        return FREE
    recent = list(session.charges.filter(kind=kind, settled=True).order_by("-id")[:5])
    return Cost(
        max((charge.tokens for charge in recent), default=0),
        max((charge.dollars for charge in recent), default=0.0),
        max((charge.api_calls for charge in recent), default=0),
    )


def left(session: Session) -> Allowance:
    return caps(session.spec).less(session.cost)


def reserve(session: Session, kind: str, number: int | None, most: Cost, held_back: Cost = FREE) -> Charge:
    """Raises CapReached. What is expected to be free gets a row only if it turns out not to be."""
    charge = Charge(session=session, kind=kind, number=number)
    charge.cost = most
    with session.changing():
        if not left(session).covers(most + held_back):
            raise CapReached
        if most:
            charge.save()
            session.cost += most
    return charge


def settle(session: Session, charge: Charge, cost: Cost, governor: Governor) -> None:
    if charge.settled or not (cost or charge.cost):
        return
    with session.changing():
        reserved = charge.cost
        session.cost += cost + Cost(-reserved.tokens, -reserved.dollars, -reserved.api_calls)
        session.dollars = max(0.0, round(session.dollars, 12))
        if reserved.unpriced and not cost.unpriced:
            session.unpriced = session.charges.filter(unpriced=True).exclude(id=charge.id).exists()
        charge.cost, charge.settled = cost, True
        charge.save()
        governor.observe_charge(session, charge)


def spent_on(session: Session, number: int) -> Cost:
    charges = session.charges.filter(number=number) if session.cost else ()
    return sum((charge.cost for charge in charges), FREE)
