"""The steps of `init`. On a terminal each is a question; without one, only an evident answer stands."""

import re
import shlex
from pathlib import Path

import typer

from autoresearch_site.cli.init.findings import Findings
from autoresearch_site.cli.init.goal import choose_goal
from autoresearch_site.cli.init.strategy import choose_strategy
from autoresearch_site.cli.prompts import MENU, ask, at_terminal, attended, filled, picked, show_menu, tell
from autoresearch_site.cli.terminal import FAILED, complain, enter, plain
from sessions.engine.checkpoint import Files
from sessions.engine.errors import Refused
from sessions.engine.evaluation.tools.promptfoo import PASS_RATE
from sessions.engine.numbers import duration
from sessions.engine.onboarding.discovery import Draft, TrialRun, complete, suggest, target_of, try_evaluator
from sessions.engine.onboarding.discovery.safeguards import (
    CHECKS,
    HOLDOUT,
    objection,
    offered_safeguards,
    unused_holdout,
)
from sessions.engine.onboarding.discovery.trial_run import trial_spec
from sessions.engine.onboarding.discovery.tunables import Tunable, find_tunables
from sessions.engine.sandbox import require_protection
from sessions.engine.sandbox.selection import host_protection, why_not_better
from sessions.engine.strategies import check_stage
from sessions.engine.text import some
from sessions.instructions import read_instructions

ISOLATIONS = {
    "replay": "recorded or local data; nothing outside is touched",
    "simulation": "a model of the system; nothing outside is touched",
    "staging": "it deploys to a shared test system",
    "preview": "it deploys a preview",
}


def _with_flags(error: str) -> str:
    """There is no spec to edit yet, so advice about one of its keys names the flag."""
    error = error.replace("set network = true under [evaluator]", "give --network")
    advice = r'add (env|readable|writable) = \["([^"]+)"\] under \[evaluator\]'
    return re.sub(advice, lambda found: f"give --{found[1]} {shlex.quote(found[2])}", error)


class Interview:
    def __init__(self, project: Path, given: Draft, parameters: list[str], *, yes: bool) -> None:
        self.project, self.given, self.parameters = project, given, parameters
        self.yes, self.asking = yes, attended(yes)
        self.found = suggest(project, given)
        self.draft = self.found.draft
        self.tryout: TrialRun | None = None
        self.tunables: list[Tunable] = []
        self.in_production: bool | None = None
        self.left_out: dict[str, str] = {}
        """By key, why a safeguard that the project seems to have is not in the spec."""

    def conduct(self, *, run: bool) -> Findings:
        """The finished spec, which a launch accepts. Nothing is written here."""
        if self.found.layout:
            tell(f"Recognised {self.found.layout.title}.")
        self._command()
        self._target()
        self._tell_spared()
        target = target_of(self.draft, self.project)
        self._isolation()
        self._network()
        self._production()
        # Before the run, so that a slip in a flag does not cost one.
        self.tunables = find_tunables(trial_spec(self.draft), target)
        self.draft = choose_strategy(self.draft, target, self.tunables, self.parameters, asking=self.asking)
        stand_in = {} if self.draft.get("objectives") else {"direction": "minimize"}
        self._refuse_faults(self.draft.filled(stand_in), target)
        for path in self.found.withheld:
            tell(f"The code names {path}, which may hold credentials. If a run needs it: --readable '{path}'")
        if run and host_protection() == "none":
            tell(f"No sandbox works here, so the command was not tried. {why_not_better()}")
        elif run:
            self._try()
            self._require_use_of(target)
        layout = self.found.layout
        self.draft = choose_goal(self.draft, self.project, self.tryout, layout, asking=self.asking)
        if self.tryout and (fault := self.tryout.fault(self.draft)):
            raise Refused(fault)
        self._safeguards(target)
        self.draft = complete(self.draft, self.project, target, self.tryout, layout)
        self._refuse_faults(self.draft, target)
        return Findings(self.draft, self.found, self.tryout, self.tunables, self.in_production, self.left_out)

    def _set(self, key: str, value: object) -> None:
        self.draft = self.draft.changed({key: value})

    def _open(self, key: str) -> bool:
        """Whether to ask. A flag has answered already."""
        return self.asking and self.given.get(key) is None

    def _command(self) -> None:
        if self.draft.get("evaluator.function"):
            return
        if self._open("evaluator.command"):
            guess = self.draft.get("evaluator.command", "")
            self._set("evaluator.command", ask("Which command prints the score?", guess, filled))
        if not self.draft.get("evaluator.command"):
            raise Refused("Which command prints the score? Give it, as in --command 'python3 bench.py'.")

    def _target(self) -> None:
        def accept(answer: str) -> None:
            words = [word.strip() for word in filled(answer).split(",")]
            self._set("target", [picked(files, word) if word.isdecimal() else word for word in words])
            target_of(self.draft, self.project)

        self._look_again()  # The command may name paths in the home folder.
        files = self.found.files[:MENU]
        if self._open("target"):
            if files and not self.draft.get("target"):
                show_menu("Files here:", files)
            ask("Which files may change (commas between)?", ", ".join(self.draft.get("target", [])), accept)
            self._look_again()
        if not self.draft.get("target"):
            seen = f" Files here: {', '.join(files)}." if files else ""
            raise Refused(f"Which files may change? Name each with --target.{seen}")

    def _look_again(self) -> None:
        self._tell_spared()
        self.found = suggest(self.project, self.draft)
        self.draft = self.found.draft

    def _tell_spared(self) -> None:
        if self.found.spared:
            tell(f"Left out of the target, since they test or score it: {some(self.found.spared, 5)}.")

    def _require_use_of(self, target: Files) -> None:
        if not self.tryout or self.tryout.opened is None or not self.tryout.opened.isdisjoint(target):
            return
        unread = f"The run never opened {some([*target], 3)}"
        if not (self.asking or self.given.get("target")):
            raise Refused(f"{unread}. Which files may change? Name each with --target.")
        tell(f"{unread}. Does it use an installed or built copy? `autoresearch check` will find out.")

    def _safeguards(self, target: Files) -> None:
        questions = {CHECKS: "Must a change pass `{}` to be kept?", HOLDOUT: "Does `{}` score unseen cases?"}
        for offer in offered_safeguards(self.draft, self.project, target):
            if self.asking and not typer.confirm(
                questions[offer.key].format(plain(offer.command)), True, err=True
            ):
                continue
            if self.tryout:
                why = objection(
                    offer, self.draft, self.project, at_terminal(enter(), self.project, yes=self.yes)
                )
            else:
                why = "" if self.asking else "it was not tried."
            if why:
                self.left_out[offer.key] = offer.left_out(why)
            else:
                self._set(offer.key, offer.command)
        if unused := unused_holdout(self.draft, self.project):
            self.left_out.setdefault(HOLDOUT, unused)

    def _isolation(self) -> None:
        if self._open("evaluator.isolation"):
            show_menu("What does a run work on?", [f"{name}: {text}" for name, text in ISOLATIONS.items()])
            chosen = ask(
                "Isolation", "1", lambda word: word if word in ISOLATIONS else picked([*ISOLATIONS], word)
            )
            self._set("evaluator.isolation", chosen)
        if self._open("evaluator.restore") and trial_spec(self.draft).evaluator.live:
            self._set("evaluator.restore", ask("Which command puts a state back, if any?", "", str) or None)

    def _network(self) -> None:
        layout = self.found.layout
        if not (layout and layout.lacks_network(trial_spec(self.draft).evaluator)):
            return
        if not (self.asking and typer.confirm("It calls a model. May runs use the network?", True, err=True)):
            raise Refused(
                "It calls a model, and runs have no network. Give --network, and --env for its key."
            )
        self._set("evaluator.network", True)

    def _production(self) -> None:
        if self.asking:
            files = ", ".join(self.draft.get("target"))
            self.in_production = typer.confirm(f"\nDoes production really read {files}?", True, err=True)
            if not self.in_production:
                tell(
                    "Then a gain here changes nothing there. Aim at the files that it does read, if you can."
                )
                typer.confirm("Write the spec all the same?", default=False, abort=True, err=True)

    def _refuse_faults(self, draft: Draft, target: Files) -> None:
        spec = draft.spec()
        require_protection(spec)
        read_instructions(spec, self.project)
        check_stage(spec, spec.modifier[0], target)

    def _try(self) -> None:
        hooks = at_terminal(enter(), self.project, yes=self.yes)
        while True:
            self.draft, tryout = try_evaluator(self.draft, self.project, hooks)
            if not tryout.error:
                break
            tell("".join(f"  | {line}\n" for line in tryout.log.splitlines()[-15:]))
            command = self.draft.get("evaluator.command", "")
            advice = " Run `uv sync` first." * (
                command.startswith("uv ") and not (self.project / ".venv").exists()
            )
            if "status 100" in tryout.error and tryout.reports(PASS_RATE):
                advice = " If cases may fail, put PROMPTFOO_FAILED_TEST_EXIT_CODE=0 before the command."
            error = _with_flags(tryout.error)
            if not (self.asking and command):
                complain(f"{error}{advice}\nNo spec was written; --no-run writes one without a try.")
                raise typer.Exit(FAILED)
            tell(error + advice)
            self._set("evaluator.command", ask("Which command, this time?", command, filled))
        tell(f"It ran in {duration(tryout.seconds)}.")
        self.tryout = tryout
