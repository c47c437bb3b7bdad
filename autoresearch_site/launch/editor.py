"""The launch form for one project: what it shows, and what its buttons do."""

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from autoresearch_site.launch import attempts, checking
from autoresearch_site.launch.forms import LaunchForm
from autoresearch_site.launch.source import LaunchSource
from governance import workspaces
from governance.admission import GRANTS, missing_grants
from sessions import lifecycle
from sessions.access import Actor, Right
from sessions.engine.checkout import read_target
from sessions.engine.checkpoint import content_hash
from sessions.engine.errors import Conflict, Refused
from sessions.engine.onboarding.discovery import Draft, suggest
from sessions.engine.onboarding.discovery.draft import stored_text
from sessions.engine.onboarding.discovery.folder import Folder
from sessions.engine.onboarding.discovery.layouts import recognise
from sessions.engine.onboarding.discovery.trial_run import trial_spec
from sessions.engine.onboarding.dry_run import consequences
from sessions.engine.sealing import seals_in
from sessions.engine.spec import SPEC_FILE, Spec
from sessions.engine.strategies import check_stage
from sessions.governor import governor
from sessions.models import Workspace

MOST_OFFERED = 24


class Editor:
    """The page carries the text, so a restart of the server loses at most the result of a run."""

    def __init__(self, request: HttpRequest, actor: Actor, place: LaunchSource, workspace: Workspace) -> None:
        self.request, self.actor, self.place = request, actor, place
        self.stored = stored_text(place.directory)
        attempt = attempts.latest(actor)
        wanted = attempt and attempt.token == request.GET.get("attempt") and attempt.place == place
        self.attempt = attempt if wanted else None
        self.unwritten: LaunchForm | None = None
        """The fields as they were sent, while they are not yet in the text."""
        if request.method == "POST":
            self.text = _posted(request, "text")
            self.kept = {name: request.POST.get(name, "") for name in ("opened", "save")}
        elif self.attempt:
            self.text, self.kept = self.attempt.draft.text, self.attempt.kept
        else:
            self.text = place.first_text(workspace)
            self.kept = {"opened": content_hash(self.stored.encode()), "save": "" if place.session else "on"}

    def act(self) -> HttpResponse:
        try:
            draft = self._edited()
            self.text = draft.text
            match self.request.POST.get("action"):
                case "try" | "check" as action:
                    return self._attempt(draft, action)
                case "start":
                    return self._start(draft)
                case "save":
                    self._save(draft)
                    messages.success(self.request, f"Saved {self.place.directory / SPEC_FILE}.")
                case "allow":
                    self._allow(draft)
        except Refused as refusal:
            return self.show(refusal)
        return self.show()

    def _edited(self) -> Draft:
        """The text as typed, with the fields that differ from the text as it was shown."""
        try:
            before = Draft(_posted(self.request, "before"))
        except Refused:
            return Draft(self.text)  # Text that was not TOML had no fields.
        self.unwritten = LaunchForm(before, self.place.target(before), self.request.POST)
        draft = self.unwritten.written_into(Draft(self.text))
        self.unwritten = None
        return draft

    def _attempt(self, draft: Draft, action: str) -> HttpResponse:
        spec = trial_spec(draft) if action == "try" else draft.spec()
        checking.admit(self.actor, self.place.directory, spec)
        layout = recognise(Folder(self.place.directory))
        if layout and layout.lacks_network(spec.evaluator):
            raise Refused(
                "The command calls a model, and runs have no network. In the spec's text, under [evaluator], "
                'set network = true, and name the key as in env = ["OPENAI_API_KEY"].'
            )
        # An edit may have brought a price or a live system that the page had not yet told of.
        if (notice := consequences(spec)) and notice != self.request.POST.get("told"):
            raise Conflict(f"{notice} Nothing has run. Press the button again to continue.")
        tryout = self.attempt.tryout if self.attempt and action == "check" else None
        attempt = attempts.Attempt(self.actor, self.place, draft, self.kept, tryout)
        attempt.begin(attempt.try_it if action == "try" else attempt.check_it)
        return redirect(f"{self.place.url(attempt.token)}#{'goal' if action == 'try' else 'fit'}")

    def _admitted(self, draft: Draft) -> Spec:
        spec = draft.spec()
        governor().admit(
            self.actor, self.actor.workspace(spec.workspace, Right.RUN), spec, self.place.directory
        )
        return spec

    def _save(self, draft: Draft) -> None:
        self._admitted(draft)
        if draft.text == self.stored:
            return
        if marks := seals_in({"": draft.text.encode()}) - seals_in({"": self.stored.encode()}):
            mark = min(marks)[1].decode()
            raise Conflict(
                f"{mark} stands for a secret, so it cannot be saved to {SPEC_FILE}. Write the value again."
            )
        if self.kept["opened"] != content_hash(self.stored.encode()):
            raise Conflict(f"{SPEC_FILE} has changed since this page read it. Open the project again.")
        draft.save(self.place.directory)
        self.stored = draft.text
        self.kept["opened"] = content_hash(draft.text.encode())

    def _start(self, draft: Draft) -> HttpResponse:
        spec, place = self._admitted(draft), self.place
        if (busy := attempts.latest(self.actor)) and not busy.done.is_set() and busy.place == place:
            raise Conflict("Your try or check of this project is still going. Wait for it, or cancel it.")
        # A spec that cannot start must not replace one that can.
        target = place.start or read_target(spec, place.directory)
        for stage in spec.modifier:
            check_stage(spec, stage, target)
        if self.kept["save"]:
            # Before the snapshot, or the session would report its own spec as drift.
            self._save(draft)
        file = place.directory / SPEC_FILE if self.stored else None
        if place.session and draft.text != self.stored:
            file = place.session.spec_path
        return redirect(
            lifecycle.launch(self.actor, spec, place.directory, spec_file=file, start=place.start)
        )

    def _allow(self, draft: Draft) -> None:
        """Only what the page listed, which an edit made since may have added to."""
        workspace = self.actor.workspace(trial_spec(draft).workspace, Right.RUN)
        workspaces.set_grants(self.actor, workspace, {*workspace.grants, *self.request.POST.getlist("grant")})
        if not self.place.lies_in(self.actor, workspace):
            workspaces.add_folder(self.actor, workspace, str(self.place.directory))

    def show(self, refusal: Refused | None = None) -> HttpResponse:
        attempt = self.attempt
        context: dict[str, Any] = {
            "place": self.place,
            "action": self.place.url(attempt.token if attempt else ""),
            "text": self.text,
            "form": self.unwritten,
            "kept": self.kept,
            "saved": self.text == self.stored,
            "attempt": attempt,
            "running": attempt and not attempt.done.is_set(),
            "fit": attempt and attempt.draft.text == self.text and attempt.fit,
        }
        problem = refusal or (attempt.error if attempt and self.request.method != "POST" else None)
        try:
            context |= self._about(Draft(self.text))
        except Refused as unreadable:
            problem = unreadable
        form = context["form"]
        if problem and form and (place := form.place_of(problem.field)):
            context["invalid"], label = place
            problem = Refused(problem.message, label)
            if field := form.fields.get(context["invalid"]):
                field.widget.attrs["aria-invalid"] = "true"
        context |= {"problem": problem, "before": form.draft.text if form else self.text}
        return render(self.request, "launch/editor.html", context, status=422 if refusal else 200)

    def _about(self, draft: Draft) -> dict[str, Any]:
        form = self.unwritten or LaunchForm(draft, self.place.target(draft))
        about: dict[str, Any] = {"form": form, "function": draft.get("evaluator.function")}
        if tryout := self.attempt and self.attempt.tryout:
            names = (
                []
                if tryout.error
                else list(dict.fromkeys([*list(tryout.metrics)[:MOST_OFFERED], *list(tryout.metrics)[-1:]]))
            )
            about |= {
                "tryout": tryout,
                "left_out": self.attempt and self.attempt.left_out,
                "metrics": [(name, tryout.metrics[name], tryout.direction(name)) for name in names],
            }
        if not self.stored and not self.place.session:
            about["found"] = suggest(self.place.directory, Draft())
        with suppress(Refused):
            about |= self._needs(trial_spec(draft))
            about |= self._needs(draft.spec())
        return about

    def _needs(self, spec: Spec) -> dict[str, Any]:
        workspace = self.actor.workspace(spec.workspace, Right.RUN)
        return {
            "workspace": workspace,
            "grants": {key: GRANTS[key] for key in missing_grants(workspace, spec)},
            "outside": not self.place.lies_in(self.actor, workspace),
            "evaluator": spec.evaluator,
            "consequences": consequences(spec),
        }


def _posted(request: HttpRequest, name: str) -> str:
    return request.POST.get(name, "").replace("\r\n", "\n")
