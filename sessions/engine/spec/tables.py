"""The tables of a spec: their keys, their defaults, and the rules between keys."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sessions.engine.errors import Refused
from sessions.engine.paths import path_matcher
from sessions.engine.spec.compute import ComputeSpec
from sessions.engine.spec.conditions import check_conditions
from sessions.engine.spec.fields import (
    Address,
    AnyPattern,
    Constraint,
    Count,
    Duration,
    Effort,
    Formula,
    Function,
    Metric,
    Models,
    Name,
    Options,
    Pattern,
    ProjectPath,
    ProjectPaths,
    Schedule,
    SwitchOrModel,
    Text,
    Texts,
    Variables,
    listed,
    lowered,
    spelled_direction,
)
from sessions.engine.spec.keys import KeyFault, Table
from sessions.engine.spec.space import Parameter, flat_space
from sessions.engine.spec.strategies import (
    BUILT_IN,
    IMPLIED,
    STAGE_KEYS,
    StrategyInfo,
    describe,
    require_strategy,
)

DEFAULT_MAX_DOLLARS = 10.0
ASSUMED_AGENT_DOLLARS = 0.25
"""What a run of an agent that reports no cost counts for, towards that default."""
NEW = "new"
"""The context in which a spec is checked against its strategies. A stored spec is read without it, so a
session still opens after its plug-in has been changed or uninstalled."""

Direction = Literal["minimize", "maximize"]
Isolation = Literal["replay", "staging", "preview", "simulation"]

Way = Annotated[Direction, BeforeValidator(spelled_direction)]


class Access(Table):
    """What a sandboxed command may reach beyond the project."""

    network: bool | None = None
    env: Variables = []
    readable: Texts = []
    writable: Texts = []


class EvaluatorSpec(Access, place="under [evaluator]"):
    command: Text | None = None
    function: Function | None = None
    isolation: Annotated[Isolation, BeforeValidator(lowered)]
    setup: Text | None = None
    checks: Text | None = None
    holdout: Text | None = None
    restore: Text | None = None
    pattern: Pattern | None = None
    fail_pattern: AnyPattern | None = None
    failure_signs: bool = True
    probe_target: bool = True
    watch_inputs: bool = True
    results: ProjectPath | None = None
    confirm: bool = True
    inspect: bool = True
    second_opinion: SwitchOrModel = True
    early_stop: bool = True
    progress: Text | None = None
    profile: bool = True
    hidden: ProjectPaths = []
    visible: Texts = []
    artifacts: ProjectPaths = []
    dollars_per_run: Annotated[float, Field(ge=0)] | None = None
    memory_mb: Count | None = None
    sandbox: Annotated[Literal["auto", "none"], BeforeValidator(lowered)] = "auto"

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if (self.command is None) == (self.function is None):
            raise KeyFault("command", "give either command or function")
        if self.results and re.search(r"[*?]", self.results):
            raise KeyFault("results", "name one file, with no wildcard")
        if self.restore and not self.live:
            raise KeyFault("restore", 'is run only under isolation = "staging" or "preview"')
        return self

    @property
    def live(self) -> bool:
        """Whether a run changes a system outside the sandbox."""
        return self.isolation in ("staging", "preview")

    @property
    def online(self) -> bool:
        return self.live if self.network is None else self.network


class Stage(Access, place="under [modifier]"):
    strategy: Annotated[str, Field(examples=list(BUILT_IN))]
    iterations: Count | None = None
    space: Annotated[
        dict[Text, Parameter],
        Field(max_length=200),
        BeforeValidator(flat_space),
        AfterValidator(check_conditions),
    ] = {}
    command: Text | None = None
    function: Function | None = None
    agent: Annotated[Literal["claude", "codex", "gemini"], BeforeValidator(lowered)] | None = None
    model: Models | None = None
    base_url: Address | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    effort: Annotated[Effort, BeforeValidator(lowered)] | None = None
    context: ProjectPaths = []
    batch: Annotated[int, Field(ge=1, le=20)] = 1
    simplify_every: Annotated[int, Field(ge=0, le=10**9)] = 15
    explore: bool | None = None
    lookahead: bool | None = None
    timeout: Duration = 900.0
    options: Options = Field(default={}, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _implied_strategy(cls, data: object) -> object:
        if isinstance(data, Mapping) and "strategy" not in data:
            for key, strategy in IMPLIED.items():
                if key in data:
                    return {**data, "strategy": strategy}
        return data

    @field_validator("strategy", mode="before")
    @classmethod
    def _installed(cls, name: object, validation: ValidationInfo) -> object:
        if validation.context == NEW:
            try:
                require_strategy(lowered(name))
            except Refused as refusal:
                raise ValueError(refusal.message) from None
        return lowered(name)

    @field_validator("options")
    @classmethod
    def _fit_their_table(cls, options: dict[str, Any], validation: ValidationInfo) -> dict[str, Any]:
        if validation.context != NEW or not (name := validation.data.get("strategy")):
            return options
        if table := describe(name).options:
            try:
                table.model_validate(options)
            except ValidationError:
                raise
            except Exception as error:
                raise ValueError(f"the {name} strategy raised {error!r:.300} while checking them") from error
        elif options:
            raise ValueError(f"the {name} strategy does not use it")
        return options

    @model_validator(mode="after")
    def _fits_strategy(self, validation: ValidationInfo) -> Self:
        if validation.context != NEW and self.strategy not in BUILT_IN:
            return self
        needed = self.info.needs
        if needed and sum(bool(getattr(self, key)) for key in needed) != 1:
            wanted = f"either {' or '.join(needed)}" if len(needed) > 1 else needed[0]
            raise KeyFault(needed[0], f"the {self.strategy} strategy needs {wanted}")
        if self.explore and (self.info.sweeps or (self.strategy in BUILT_IN and not needed)):
            raise KeyFault("explore", f"the {self.strategy} strategy does not support exploring")
        for key in STAGE_KEYS:
            if getattr(self, key) not in (None, [], {}) and key not in self.info.keys:
                raise KeyFault(key, f"the {self.strategy} strategy does not use it")
        if isinstance(self.model, list) and not self.info.several_models:
            raise KeyFault("model", f"the {self.strategy} strategy takes one model")
        return self

    @property
    def info(self) -> StrategyInfo:
        return describe(self.strategy)

    @property
    def models(self) -> list[str]:
        named = [self.model] if isinstance(self.model, str) else self.model
        return list(dict.fromkeys(named or ()))

    @property
    def one_model(self) -> str | None:
        """For a strategy that takes no list of them."""
        return next(iter(self.models), None)

    @property
    def online(self) -> bool:
        return self.info.online if self.network is None else self.network


class Prices(Table):
    """Dollars per million tokens."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]


class CostCap(Table, place="under [cost_cap]"):
    max_tokens: Count | None = None
    max_dollars: Annotated[float, Field(ge=0)] | None = None
    max_api_calls: Count | None = None
    prices: Prices | None = None


class ImmuneSpec(Table, place="under [immune]"):
    regression: Annotated[Literal["beyond_baseline", "any"], BeforeValidator(lowered)] = "beyond_baseline"


class QuorumSpec(Table, place="under [quorum]"):
    approvals: Annotated[int, Field(ge=1, le=100)] = 1
    expires: Duration = 86400.0
    while_waiting: Annotated[Literal["pause", "continue"], BeforeValidator(lowered)] = "pause"
    always: Texts = []


class Spec(Table, place="at the top of the file, above every [table]"):
    name: Name
    target: Annotated[ProjectPaths, Field(min_length=1)]
    direction: Way | None = None
    metric: Metric | None = None
    score: Formula | None = None
    constraints: Annotated[list[Constraint], Field(max_length=50), BeforeValidator(listed)] = []
    objectives: Annotated[dict[Metric, Way], Field(max_length=6)] = {}
    baseline: float | None = None
    instructions: Text | None = None
    workspace: Name = "default"

    max_iterations: Count = 100
    budget: Duration = 8 * 3600.0
    experiment_timeout: Duration = 900.0
    target_score: float | None = None
    plateau_rounds: Count | None = None
    approval_threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    parallel: Annotated[int, Field(ge=1, le=64)] = 1
    every: Duration | None = None
    schedule: Schedule | None = None
    colony: Name | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None

    evaluator: EvaluatorSpec
    modifier: Annotated[
        list[Stage],
        Field(min_length=1, max_length=20),
        BeforeValidator(listed, json_schema_input_type=list[Stage] | Stage),
    ]
    compute: ComputeSpec = ComputeSpec()
    cost_cap: CostCap = CostCap()
    immune: ImmuneSpec = ImmuneSpec()
    quorum: QuorumSpec = QuorumSpec()

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.objectives:
            if len(self.objectives) < 2:
                raise KeyFault("objectives", "name at least two, or use metric and direction")
            for key in ("metric", "score", "direction", "target_score", "baseline"):
                if getattr(self, key) is not None:
                    raise KeyFault(key, "cannot be used together with objectives")
        elif self.direction is None:
            raise KeyFault("direction", 'is required: "minimize" or "maximize"')
        if self.metric and self.score:
            raise KeyFault("score", "replaces metric: give only one of the two")
        if self.score and self.evaluator.pattern:
            raise KeyFault("evaluator.pattern", "reads one number, so it goes with metric, not with score")
        if self.evaluator.live and self.parallel > 1:
            raise KeyFault("parallel", f"under {self.evaluator.isolation}, one experiment runs at a time")
        return self

    @property
    def goals(self) -> dict[str, Direction]:
        """Each objective's name and direction. The first is what is called the score."""
        return self.objectives or {self.metric or "score": self.direction or "maximize"}

    @property
    def metric_name(self) -> str:
        return next(iter(self.goals))

    @property
    def signs(self) -> tuple[int, ...]:
        """Multiply each goal's value by its sign, and more is better."""
        return tuple(1 if way == "maximize" else -1 for way in self.goals.values())

    @property
    def sign(self) -> int:
        return self.signs[0]

    @property
    def space(self) -> dict[str, Parameter]:
        """The parameters of every stage."""
        return {key: parameter for stage in self.modifier for key, parameter in stage.space.items()}

    @cached_property
    def opinion_stage(self) -> Stage | None:
        """The settings of the model that gives a second opinion on each winner, if there is one."""
        wanted = self.evaluator.inspect and self.evaluator.second_opinion
        if isinstance(wanted, str):
            return Stage(strategy="llm", model=wanted)
        # An agent that is the owner's own command is only known to make edits.
        able = (stage for stage in self.modifier if stage.info.gives_opinions and not stage.command)
        return next(able, None) if wanted else None

    @property
    def all_stages(self) -> list[Stage]:
        """The modifier's, and that of a model which only gives second opinions."""
        extra = self.opinion_stage
        return [*self.modifier, *([extra] if extra and extra not in self.modifier else [])]

    @property
    def risk_limit(self) -> float | None:
        """The risk above which a change waits for approval, or None where nothing waits.

        `quorum.always` and `safe` give a change a risk of 1. Whoever sets them wants to be asked.
        """
        guarded = self.quorum.always or any(
            parameter.safe is not None for stage in self.modifier for parameter in stage.space.values()
        )
        return 0.99 if guarded and self.approval_threshold is None else self.approval_threshold

    def belies_baseline(self, measured: float, noise: float) -> bool:
        """Whether it is over 1% off the `baseline` that was expected, and beyond noise."""
        expected = self.baseline
        return expected is not None and abs(measured - expected) > max(0.01 * abs(expected), 3 * noise)

    def targets(self, path: str) -> bool:
        return self._target.fullmatch(path) is not None

    @cached_property
    def _target(self) -> re.Pattern[str]:
        return path_matcher(self.target)

    def as_json(self) -> dict[str, Any]:
        """The fields as given, which `parse_spec` takes back."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
