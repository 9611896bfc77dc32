"""What `run --dry-run` says: what would run, what it could show, and what it would take."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reeval_core.protocols import Egress
from reeval_core.records import Manifest
from reeval_core.reporting import words
from reeval_core.reporting.blocks import Block, Cell, Gap, Heading, Line, Table
from reeval_core.reporting.terminal import print_blocks
from reeval_core.stats.forecasts import CellForecast, Forecast, forecast
from reeval_core.toolkit import format_duration, plural, to_data


def plan_document(manifest: Manifest, root: Path) -> dict[str, Any]:
    """The plan as JSON data. `root` is the project whose earlier runs the estimates come from."""
    outlook = forecast(manifest, root)
    return {
        "format": manifest.format,
        "dryRun": True,
        "seed": manifest.seed,
        "stopping": manifest.stopping,
        "concurrency": manifest.concurrency,
        "notes": list(manifest.notes),
        "stack": {"harnesses": [to_data(harness) for harness in manifest.harnesses], "plugins": dict(manifest.plugins)},
        "plannedAttempts": sum(cell.attempts for cell in outlook.cells),
        "estimate": {
            "seconds": outlook.seconds,
            "timedAttempts": outlook.timed,
            "costUsd": outlook.cost_usd,
            "pricedAttempts": outlook.priced,
        },
        "cells": [
            {**to_data(cell.info), "plannedAttempts": cell.attempts, "detectableLift": cell.detectable_lift}
            for cell in outlook.cells
        ],
    }


def print_plan(manifest: Manifest, root: Path) -> None:
    """Print the plan to stdout. `root` is the project whose earlier runs the estimates come from."""
    print_blocks(_blocks(manifest, forecast(manifest, root)))


def _blocks(manifest: Manifest, outlook: Forecast) -> Iterator[Block]:
    total = sum(cell.attempts for cell in outlook.cells)
    cap = "at most " if manifest.stopping == "until-decided" else ""
    size = f"{cap}{plural(total, 'attempt')} in {plural(len(outlook.cells), 'cell')}"
    yield Line(f"Plan: {size}, {manifest.concurrency:,} at a time. Nothing was run.", strong=True)
    yield Line(_estimate(outlook, total))
    yield Gap()
    yield Table.of([_row(cell) for cell in outlook.cells], ["cell", "role", "gateway", "skipped"])
    yield from _detectable(outlook)
    yield Heading("Egress")
    policies: dict[str, dict[str, None]] = {}
    for cell in manifest.cells:
        setup = f"; during setup, {_egress(cell.setup_egress)}" if cell.setup_egress else ""
        policies.setdefault(_egress(cell.egress) + setup, {})[cell.key] = None
    yield from (Line(f"{words.some(keys)}: {policy}") for policy, keys in policies.items())
    if manifest.notes:
        yield Heading("Notes")
        yield from map(Line, manifest.notes)


def _row(cell: CellForecast) -> dict[str, Cell]:
    info = cell.info
    return {
        "eval": info.eval,
        "cell": info.key,
        "role": info.role or "",
        "cases": f"{len(info.cases):,}" if info.cases != (None,) else "",
        "attempts": f"{cell.attempts:,}",
        "gateway": info.gateway or "",
        "skipped": info.skip or "",
    }


def _egress(policy: Egress) -> str:
    return f"{policy.mode}, open to {', '.join(policy.hosts)}" if policy.hosts else policy.mode


def _estimate(outlook: Forecast, total: int) -> str:
    if outlook.seconds is None:
        return "No earlier run has these evals, so time and cost are unknown."

    def part(known: int) -> str:
        return "" if known == total else f" for the {known:,} attempts that have a precedent"

    time = f"about {format_duration(outlook.seconds)}{part(outlook.timed)}"
    if outlook.cost_usd is None:
        return f"Going by earlier runs: {time}; the cost is unknown."
    return f"Going by earlier runs: {time}, and about {words.dollars(outlook.cost_usd)}{part(outlook.priced)}."


def _detectable(outlook: Forecast) -> Iterator[Block]:
    sizes: dict[tuple[int, float | None], dict[str, None]] = {}
    for cell in outlook.cells:
        if cell.info.baseline and cell.attempts:
            sizes.setdefault((cell.attempts, cell.detectable_lift), {})[cell.info.eval] = None
    if sizes:
        yield Heading("What this plan can detect")
    for (attempts, lift), evals in sizes.items():
        arms = f"{words.some(evals, 3)}: {plural(attempts, 'attempt')} an arm"
        if lift is None:
            yield Line(f"{arms} can't detect any lift, however large. Raise", "warning", "--runs")
        else:
            size = words.points(lift).lstrip("+")
            yield Line(f"{arms} can detect a lift of about {size} points or more, 4 times in 5.")
