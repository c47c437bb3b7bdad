"""Whether a project may be launched, by the workspace's folders and grants. The home is always refused."""

import os
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from sessions.access import Actor
from sessions.engine.errors import Forbidden, Refused
from sessions.engine.sandbox import protection
from sessions.engine.spec import EvaluatorSpec, Spec, Stage
from sessions.engine.strategies.llm.endpoint import CLOUDS, split_model
from sessions.models import Workspace

GRANTS = {
    "network": "Runs and agents may use the network. Staging, preview and agents do by default.",
    "env": "Runs may be given the server's environment variables, secrets included.",
    "readable": "Runs may read any path that a spec names.",
    "writable": "Runs may write to any path that a spec names.",
    "base_url": "The server may send prompts to any address that a spec names.",
    "cloud": "Models on Bedrock and Vertex may be called with the server's own cloud identity.",
    "compute": "Runs may use the server's GPUs, images, and any host or cluster that its account can reach.",
    "sandbox": "Runs may go without a sandbox. Operators can then do all that the server's account can.",
}


def admit(actor: Actor, workspace: Workspace, spec: Spec, directory: Path) -> None:
    directory = real(directory)
    if not actor.local:
        require_folder(actor, workspace, directory)
        for key, field in _widenings(spec):
            if key not in workspace.grants:
                fix = f"The owner can give it on the page of the workspace {workspace.name!r}."
                fix += " A session that the owner starts with `autoresearch start` needs no grant."
                raise Forbidden(f"needs the {key} grant. {fix}", field)
    keep_out_of_home(directory, "directory")
    for table, access in _tables(spec):
        for key in ("readable", "writable"):
            for path in getattr(access, key):
                place = real(Path(path) if path.startswith("~") else directory / path)
                keep_out_of_home(place, f"{table}.{key}")
        if ours := [name for name in access.env if name.startswith("AUTORESEARCH_") and not actor.local]:
            raise Forbidden(f"{ours[0]} belongs to the server, and no grant passes it on", f"{table}.env")


def missing_grants(workspace: Workspace, spec: Spec) -> list[str]:
    return sorted({key for key, _ in _widenings(spec)} - set(workspace.grants))


def real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path.expanduser()))
    except (RuntimeError, ValueError):
        raise Refused(f"{str(path)!r:.200} is not a path on this machine") from None


def require_folder(actor: Actor, workspace: Workspace, directory: Path) -> None:
    """Call it before reading anything of a project, its spec included."""
    roots = (*workspace.roots, *actor.roots)
    if not actor.local and not any(real(directory).is_relative_to(real(Path(root))) for root in roots):
        fix = "The owner can add it on the workspace's page, or make a key with --root."
        raise Forbidden(
            f"is in no folder that the workspace {workspace.name!r} may launch. {fix}", "directory"
        )


def launch_root(path: str, field: str) -> str:
    """The real path of a folder under which projects may be launched. Raises Refused."""
    folder = real(Path(path))
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        raise Refused(f"{str(folder)!r:.200} is not a folder on the server", field)
    keep_out_of_home(folder, field)
    return str(folder)


def keep_out_of_home(path: Path, field: str) -> None:
    """Where a path holds the home, the snapshot and the sandbox leave the home out."""
    if path.is_relative_to(settings.HOME):
        raise Forbidden(f"{path} lies in AUTORESEARCH_HOME, which no session may see or write", field)


def _tables(spec: Spec) -> list[tuple[str, EvaluatorSpec | Stage]]:
    return [("evaluator", spec.evaluator), *(("modifier", stage) for stage in spec.modifier)]


def _widenings(spec: Spec) -> Iterator[tuple[str, str]]:
    """Each grant that the spec needs, by what it would get and not by what it spells out."""
    if spec.evaluator.sandbox == "none" or protection(spec) == "none":
        yield "sandbox", "evaluator.sandbox"
    if spec.compute.model_dump(exclude_defaults=True):
        yield "compute", "compute"
    if spec.compute.prepare:  # It runs with no sandbox.
        yield "sandbox", "compute.prepare"
    for table, access in _tables(spec):
        if access.online:
            yield "network", f"{table}.network"
        for key in ("env", "readable", "writable", "base_url"):
            if getattr(access, key, None):
                yield key, f"{table}.{key}"
    # Unlike an API key, a cloud instance's role may not be meant for models, so it needs a grant.
    for stage in spec.all_stages:
        if any(split_model(model)[0] in CLOUDS for model in stage.models):
            yield "cloud", "modifier.model" if stage in spec.modifier else "evaluator.second_opinion"
