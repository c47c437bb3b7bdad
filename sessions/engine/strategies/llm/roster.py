"""A stage's models: whether each can be called, and which of them to ask next."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from sessions.engine.checkpoint import Files
from sessions.engine.errors import Refused
from sessions.engine.spec import Spec, Stage
from sessions.engine.strategies.base import Answer, Failed, Later, ProposalRequest, Proposed
from sessions.engine.strategies.llm.choice import choose
from sessions.engine.strategies.llm.endpoint import find_endpoint
from sessions.engine.strategies.llm.prices import model_pricing
from sessions.engine.strategies.llm.remedies import first_terms

if TYPE_CHECKING:
    from sessions.engine.strategies.llm.calls import ModelClient


SET_ASIDE = timedelta(hours=12)


def check_model(spec: Spec, stage: Stage, target: Files) -> None:
    """Refuse a stage with a model that cannot be called, or cannot be held to the dollar cap."""
    endpoints = [find_endpoint(model, stage.base_url, stage.env) for model in stage.models]
    if stage.env and not stage.base_url and len({endpoint.provider for endpoint in endpoints}) > 1:
        raise Refused("would send one key to several providers. Use their usual variables.", "modifier.env")
    for model in stage.models if spec.cost_cap.max_dollars is not None else ():
        if not model_pricing(spec, model, stage.base_url).known:
            raise Refused(
                f"cannot be applied, because the price of {model} is unknown. Under [cost_cap], give "
                "prices = { input = …, output = … } in dollars per million tokens, or use max_tokens.",
                "cost_cap.max_dollars",
            )


class Roster:
    """Thread-safe."""

    def __init__(self, spec: Spec, stage: Stage) -> None:
        # Importing pydantic-ai takes seconds, which a launch's checks should not wait for.
        from sessions.engine.strategies.llm.calls import ModelClient, Payments

        terms, payments = first_terms(stage.temperature, stage.effort), Payments()
        self._clients = {
            model: ModelClient(
                find_endpoint(model, stage.base_url, stage.env),
                model_pricing(spec, model, stage.base_url),
                stage.timeout,
                terms,
                payments,
            )
            for model in stage.models
        }
        self._back: dict[str, datetime] = {}
        """When each model that was set aside may be asked again."""

    def answer(self, request: ProposalRequest, propose: Callable[["ModelClient"], Answer]) -> Answer:
        """What `propose` makes with the chosen model, under that model's name."""
        while True:
            model = choose(
                self._usable() or list(self._clients), request.history, request.number, request.seed
            )
            answer = propose(self._clients[model])
            if isinstance(answer, Proposed):
                return replace(answer, mutations=tuple(replace(one, model=model) for one in answer.mutations))
            if isinstance(answer, Failed):
                return self._failed(model, replace(answer, model=model))
            if not isinstance(answer, Later):
                return answer
            self._back[model] = answer.until
            if not self._usable():
                return replace(answer, until=min(self._back.copy().values()))

    def clients(self) -> list["ModelClient"]:
        """In the order of the spec."""
        return list(self._clients.values())

    def _usable(self) -> list[str]:
        now = datetime.now(UTC)
        return [model for model in self._clients if self._back.get(model, now) <= now]

    def _failed(self, model: str, failure: Failed) -> Failed:
        if failure.fatal and set(self._usable()) - {model}:
            self._back[model] = datetime.now(UTC) + SET_ASIDE
            return replace(failure, error=f"{failure.error} The other models go on without it.", fatal=False)
        if failure.fatal:
            self._back.clear()  # A person is asked, and may mend any of them.
        return failure
