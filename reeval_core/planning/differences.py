"""Says how today's plan differs from one that was recorded."""

from reeval_core.records.manifest import Manifest

_SINCE_THE_FIRST_RELEASE = (
    "if you edited nothing, the upgrade did it: agents now get a repository's submodules, and get rules and SKILL.md "
    "as saved, where the reeval of that run mended their encoding and front matter"
)


def differences(recorded: Manifest, today: Manifest) -> list[str]:
    """What would make today's attempts measure something else. Cells that are new today change nothing."""
    cells = {(cell.eval, cell.key): cell for cell in today.cells}
    evals = {cell.eval for cell in today.cells}
    found: list[str] = []
    for old in recorded.cells:
        name = f'the eval "{old.eval}"'
        if (new := cells.get((old.eval, old.key))) is None:
            found.append(f"{name} no longer has the cell {old.key}" if old.eval in evals else f"{name} is gone")
            continue
        if old.skip and (old.runs, old.cases) == (new.runs, new.cases):
            continue  # It stays skipped.
        before, after = old.fingerprints, new.fingerprints
        changed = {
            f"{name} in {old.file}": (before.eval, old.role, old.skip) != (after.eval, new.role, new.skip),
            f"the environment {old.environment!r}": before.environment != after.environment,
            f"a workspace of {name}": before.environment == after.environment and bool(new.other_workspaces(old)),
            f"the harness {old.harness!r}": before.harness != after.harness,
            f"the sandbox {old.sandbox!r}": before.sandbox != after.sandbox,
            "the judge": before.judge != after.judge,
        }
        found += (f"{subject} changed" for subject, differs in changed.items() if differs)
        if before.environment != after.environment and not before.body:  # Only the first release's records lack it.
            found.append(_SINCE_THE_FIRST_RELEASE)
    return list(dict.fromkeys(found))
