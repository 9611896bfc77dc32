"""Evaluate coding agents. These are the names that configs and evals use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reeval_core.authoring.case_files import load_cases
    from reeval_core.authoring.config import Budget, Config, compare
    from reeval_core.authoring.environment import Environment
    from reeval_core.authoring.evals import evaluate, group
    from reeval_core.authoring.sources import Mcp, Skill, directory, git, secret
    from reeval_core.errors import InfraError, TimeLimitError, UsageError
    from reeval_core.protocols.gateway import direct
    from reeval_core.running.context import EvalContext
    from reeval_core.running.turn import Turn
    from reeval_core.toolkit.paths import here

__all__ = [
    "Budget",
    "Config",
    "Environment",
    "EvalContext",
    "InfraError",
    "Mcp",
    "Skill",
    "TimeLimitError",
    "Turn",
    "UsageError",
    "compare",
    "direct",
    "directory",
    "evaluate",
    "git",
    "group",
    "here",
    "load_cases",
    "secret",
]

# Each name is imported on first use, because `reeval --help` imports this package too.
_HOMES = {
    "authoring.case_files": ("load_cases",),
    "authoring.config": ("Budget", "Config", "compare"),
    "authoring.environment": ("Environment",),
    "authoring.evals": ("evaluate", "group"),
    "authoring.sources": ("Mcp", "Skill", "directory", "git", "secret"),
    "errors": ("InfraError", "TimeLimitError", "UsageError"),
    "protocols.gateway": ("direct",),
    "running.context": ("EvalContext",),
    "running.turn": ("Turn",),
    "toolkit.paths": ("here",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
