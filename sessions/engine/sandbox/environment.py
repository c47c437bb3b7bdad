"""The environment variables that a run gets, and the secrets to remove from its output."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from sessions.engine.checkout import Snapshot
from sessions.engine.images import Image
from sessions.engine.sandbox.toolchains import project_environment
from sessions.engine.sealing.by_form import url_passwords
from sessions.engine.sealing.evidence import Needs, needed_by
from sessions.engine.sealing.known import spellings
from sessions.engine.spec import EvaluatorSpec, Stage

CERTIFICATES = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
]
_PERSONAL = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|PYTHON(HASHSEED|UTF8)|NODE_ENV")
_TOOLCHAINS = re.compile(
    r"PATH|SHELL|LD_LIBRARY_PATH|LIBRARY_PATH|CPATH|PKG_CONFIG_PATH"
    r"|CC|CXX|(C|CXX|CPP|LD|RUST)FLAGS|PYTHONPATH|VIRTUAL_ENV|PYENV_(ROOT|VERSION)"
    r"|UV_(PYTHON|PYTHON_INSTALL_DIR|PROJECT_ENVIRONMENT)|CONDA_(PREFIX|DEFAULT_ENV|EXE)|MAMBA_ROOT_PREFIX"
    r"|NVM_(DIR|BIN)|NODE_(PATH|OPTIONS)|(CARGO|RUSTUP|VOLTA|JAVA)_HOME|RUSTUP_TOOLCHAIN|GO(ROOT|PATH)"
    r"|(ASDF|MISE)_DATA_DIR|RBENV_ROOT|SDKROOT|DEVELOPER_DIR"
)
_FRAMEWORKS = re.compile(
    r"(CUDA|CUBLAS|CUDNN|NCCL|NVIDIA|NVTE|HIP|HSA|MIOPEN|ROCM|ROCR|OMP|KMP|MKL|OPENBLAS|PYTORCH|TRITON|XLA|JAX)_\w+"
    r"|TORCH\w+|TF_(CPP|CUDNN|DETERMINISTIC|ENABLE|FORCE|GPU|NUM|USE|XLA)_\w+|TOKENIZERS_PARALLELISM"
    r"|HF_HOME|(HF_HUB|HF_DATASETS|TRANSFORMERS)_(CACHE|OFFLINE)|PROMPTFOO_DISABLE_\w+|DO_NOT_TRACK"
)
_RUNTIMES = re.compile(
    r"\w+_(NUM|MAX|MAXIMUM)_THREADS|(GOMP|NUMBA|MALLOC|CARGO_PROFILE)_\w+|GLIBC_TUNABLES|UV_THREADPOOL_SIZE"
    r"|GO(MAXPROCS|GC|MEMLIMIT|DEBUG|FLAGS|AMD64|EXPERIMENT)|CGO_ENABLED|PYTHON(MALLOC|_GIL|_JIT)"
)
"""They change a program's speed or memory, and the project's own code never names them.

PYTHONOPTIMIZE is left out, since it turns off the assertions that check a change.
"""
_HOSTS_INSTALLATION = re.compile(r"(?!HF_|TORCH_HOME)[A-Z]+_(\w+_)?(HOME|PATH|ROOT|VERSION)")
"""Among the frameworks' variables, these would mislead a run in an image."""
_ONLINE = re.compile("|".join([*CERTIFICATES, "(?i:(https?|all|no)_proxy)"]))
# A number may be the score, and a short plain word the metric's name or a line of code.
_COMMONPLACE = re.compile(rb"[\d.,eE+-]{1,20}|[a-z_]{1,11}|.{0,5}")
_FIXED = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    # Syncing would need the network, and would undo what the user installed.
    "UV_NO_SYNC": "1",
    # Or `git status` would write the index, and a copy would need repair after each run.
    "GIT_OPTIONAL_LOCKS": "0",
    "npm_config_update_notifier": "false",
}


def environment(
    snapshot: Snapshot, access: EvaluatorSpec | Stage, image: Image | None = None
) -> dict[str, str]:
    """The caller's variables that are harmless, and those that the spec names."""
    variables = {"PATH": os.defpath, "LANG": "C.UTF-8"} | (image.variables if image else {}) | _FIXED
    if not access.online:
        # Or Hugging Face's libraries retry the network for minutes before they use the files that they have.
        variables["HF_HUB_OFFLINE"] = "1"
    kinds = [_PERSONAL, _FRAMEWORKS, _RUNTIMES, *[_TOOLCHAINS] * (not image), *[_ONLINE] * access.online]
    for name, value in os.environ.items():
        usual = any(kind.fullmatch(name) for kind in kinds)
        if image and _HOSTS_INSTALLATION.fullmatch(name):
            usual = False
        wanted = name in access.env or (usual and not _secret(name, value))
        if wanted and name.isidentifier() and name.isascii():
            variables[name] = value
    if (not image or image.prepared) and (own := project_environment(snapshot)):
        variables["VIRTUAL_ENV"] = str(snapshot.project / own)
        variables["PATH"] = f"{snapshot.project / own}/bin:{variables['PATH']}"
    return variables


def withheld_variables(snapshot: Snapshot, given: Mapping[str, str]) -> dict[str, bool]:
    """Those that were set at the launch and that a run lacks, each with whether it looks secret."""
    names = (name for name in snapshot.record.get("variables", []) if name not in given)
    return {name: _secret(name, os.environ.get(name, "")) for name in names}


def _secret(name: str, value: str) -> bool:
    """By its name alone, or by the password of an address."""
    return needed_by(name, variable=True) <= Needs.MIXED or any(_passwords(value))


def _passwords(value: str) -> Iterator[bytes]:
    content = os.fsencode(value)
    return (content[start:end] for start, end, _ in url_passwords(content, any_word=True))


def secret_values(variables: Mapping[str, str], named: Iterable[str] = ()) -> set[bytes]:
    """The values that look secret, and the long ones among `named` that are not paths."""
    values = {value for name, value in variables.items() if _secret(name, value)}
    given = (variables.get(name, "") for name in named)
    values |= {value for value in given if len(value) >= 12 and not os.access(value, os.F_OK)}
    values |= {os.fsdecode(word) for value in values for word in _passwords(value)}
    spelled = {spelling for value in values for spelling in spellings(os.fsencode(value))}
    return {value for value in spelled if not _COMMONPLACE.fullmatch(value)}
