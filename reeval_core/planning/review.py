"""Checks that a cell can run as it is written, and settles what its attempts start with."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve, field, frozen

from reeval_core.authoring.environment import Environment
from reeval_core.authoring.hosts import Policy, host_of, read_policy
from reeval_core.authoring.services import check_together
from reeval_core.authoring.sources import Secret
from reeval_core.errors import UsageError
from reeval_core.loading.project import Project
from reeval_core.planning.arms import ArmPlanner, Materials, cant_start
from reeval_core.planning.cells import Cell
from reeval_core.planning.extras import ExtrasPlanner, PlannedExtras
from reeval_core.planning.gateways import GatewayChoice, choose_gateway
from reeval_core.planning.prebuilds import Prebuild, notes_on, prebuild_of
from reeval_core.planning.secret_values import SecretValues
from reeval_core.protocols import Egress, Gateway, Harness, Judge

SHORTEST_SECRET = 4


@frozen(eq=False)
class ReadyCell:
    """A cell that passed review. `setup_egress` is `None` where setup has the same policy as the agent.

    `private_paths` are the host's, and are left out of any folder that the eval copies.
    """

    cell: Cell
    materials: Materials
    egress: Egress
    setup_egress: Egress | None
    harness_gateway: GatewayChoice | None
    judge_gateway: GatewayChoice | None
    prebuild: Prebuild | None = field(default=None, kw_only=True)
    extras: PlannedExtras = field(factory=PlannedExtras, kw_only=True)
    private_paths: Sequence[Path] = field(default=(), kw_only=True)


def secrets_of(environment: Environment) -> Iterator[Secret]:
    servers = (server.values for server in environment.mcp.values() if server)
    services = (service.env for service in environment.kept_services.values())
    for values in (environment.env, *servers, *services):
        yield from (value for value in values.values() if isinstance(value, Secret))


def _is_service(host: str, environment: Environment) -> bool:
    return host.partition(":")[0] in map(str.lower, environment.kept_services)


def _check_services(cell: Cell) -> None:
    environment, sandbox = cell.environment, cell.sandbox
    if not (services := environment.kept_services):
        return
    if "services" not in sandbox.capabilities:
        words = f"the {sandbox.id} sandbox can't run services. Use one that can, such as docker() or podman()."
        raise UsageError(f"needs the service {next(iter(services))!r}, but {sandbox.lacks.get('services', words)}")
    try:
        check_together(services)
    except UsageError as error:
        raise cant_start(environment, error) from None
    for secret in secrets_of(environment):
        if any(_is_service(host, environment) for host in secret.hosts):
            raise UsageError(
                f"sends the secret {secret.name} to a service, which would get only a placeholder, as no proxy "
                "stands between the two. Give the service and its clients a throwaway value as plain text."
            )


def examiner_of(cell: Cell) -> Harness | None:
    return getattr(cell.judge, "examiner", None)  # A judge need not subclass the protocol.


def _check_brokering(cell: Cell, harness: Harness, choice: GatewayChoice | None) -> None:
    from_sandbox = not getattr(harness, "calls_from_host", False)
    if from_sandbox and choice and choice.offer and "brokering" not in cell.sandbox.capabilities:
        raise UsageError(
            f"sends model calls through the gateway {choice.gateway.id!r}, but the {cell.sandbox.id} sandbox "
            "brokers no keys. Use a sandbox that does."
        )


class Reviewer:
    """Collects the plan's notes, and raises its refusals.

    Without `needs_keys`, a secret with no value is no refusal: the attempts will run somewhere else.
    """

    def __init__(
        self, project: Project, gateways: list[Gateway], *, needs_keys: bool = True, needs_prices: bool = False
    ):
        self._project = project
        self._gateways = gateways
        self._needs_keys = needs_keys
        self._needs_prices = needs_prices
        self._private_paths = project.private_paths()
        self._arms = ArmPlanner(project.root, self._private_paths)
        self._extras = ExtrasPlanner(project.root, self._private_paths)
        self.values = SecretValues(project.root)
        self.notes: dict[str, None] = {}

    def _note(self, *notes: str) -> None:
        self.notes.update(dict.fromkeys(notes))

    def review(self, cell: Cell) -> ReadyCell:
        if cell.skip:
            return ReadyCell(cell, Materials(), Egress(), None, None, None)
        try:
            return self._review(cell)
        except UsageError as error:
            if error.file is not None:
                raise
            raise UsageError(f"{cell.eval.label} {error.message}", file=cell.eval.file) from None

    def _review(self, cell: Cell) -> ReadyCell:
        environment, sandbox = cell.environment, cell.sandbox
        for capability, message in cell.harness.needs.items():
            if capability not in sandbox.capabilities:
                raise UsageError(f"can't run in the {sandbox.id} sandbox. {message}")
        if not getattr(cell.harness, "reports_tools", True):
            self._note(f"tool calls and skills opened will read 0, as this harness reports none: {cell.harness.id}")
        self._review_judge(cell)
        egress = self._egress(cell, "egress", environment.egress)
        setup_egress = None
        if environment.setup_egress is not None:
            setup_egress = self._egress(cell, "setup_egress", environment.setup_egress)
        if environment.prebuild and environment.prebuild_egress is not None:
            self._egress(cell, "prebuild_egress", environment.prebuild_egress)  # Refuses what can't be enforced.
        try:
            self._note(*sandbox.review(cell.layout, needs_agent=cell.needs_agent))
        except UsageError as error:
            raise cant_start(environment, error) from None
        _check_services(cell)
        materials = self._arms.materials(cell)
        extras = self._extras.plan(cell)
        self._note(*materials.notes, *extras.notes)
        prebuild = prebuild_of(cell)
        self._note(*notes_on(prebuild, materials.base, cell))
        for secret in secrets_of(environment):
            self._secret(cell, secret)
        harness_gateway = self._gateway_for(cell.harness, f"the harness {cell.harness.id!r}")
        judge_gateway = self._gateway_for(cell.judge, "the judge") if cell.judge else None
        _check_brokering(cell, cell.harness, harness_gateway)
        if examiner := examiner_of(cell):
            self._review_examiner(cell, examiner, judge_gateway)
        return ReadyCell(
            cell,
            materials,
            egress,
            setup_egress,
            harness_gateway,
            judge_gateway,
            extras=extras,
            prebuild=prebuild,
            private_paths=self._private_paths,
        )

    def _review_judge(self, cell: Cell) -> None:
        calls = self._project.plain_calls(cell.eval) & {"judge", "prefer"}
        if calls and cell.judge is None:
            raise UsageError(
                f"calls c.{min(calls)}(), but has no judge. Give the config one, such as judge=fake_judge()."
            )
        if "prefer" in calls and not getattr(cell.judge, "compares", False):
            raise UsageError("calls c.prefer(), and its judge can't compare two pieces of work. Use llm_judge().")
        if "prefer" in calls and cell.role is None:
            self._note("c.prefer() asks nothing where an eval compares no arms.")

    def _review_examiner(self, cell: Cell, examiner: Harness, gateway: GatewayChoice | None) -> None:
        sandbox = cell.sandbox
        for capability, message in examiner.needs.items():
            if capability not in sandbox.capabilities:
                raise UsageError(f"has a judge whose agent can't run in the {sandbox.id} sandbox. {message}")
        _check_brokering(cell, examiner, gateway)
        if "isolation" in examiner.needs:
            self._note(*sandbox.review(examiner.layout, needs_agent=True))

    def _egress(self, cell: Cell, option: str, policy: Policy | None) -> Egress:
        asked = Egress() if policy is None else read_policy(policy)
        if asked.mode != "allow-all" and "egress" not in cell.sandbox.capabilities:
            shown = repr(asked.mode if asked.mode == "deny-all" else list(asked.hosts))
            needs = "turning egress off" if asked.mode == "deny-all" else "an egress allowlist"
            words = cell.sandbox.lacks.get("egress") or (
                f"the {cell.sandbox.id} sandbox enforces no egress policy. "
                'Run it in one that does, or set egress="allow-all".'
            )
            raise UsageError(f"runs under {option} {shown}, which needs {needs}, but {words}")
        added = [
            *cell.layout.egress_hosts,
            *(host for secret in secrets_of(cell.environment) for host in secret.hosts),
            *(host_of(server.url) for server in cell.environment.mcp.values() if server and server.url),
        ]
        # In a policy, a service's name would open the way to a host of that name on the user's own network.
        added = [host for host in added if not _is_service(host, cell.environment)]
        return evolve(asked, hosts=tuple(dict.fromkeys((*asked.hosts, *added))))

    def _secret(self, cell: Cell, secret: Secret) -> None:
        sandbox, value = cell.sandbox, self.values.get(secret.name)
        if secret.hosts and "brokering" not in sandbox.capabilities:
            self._note(
                f"not brokered ({sandbox.kind} sandbox, placeholder only): {secret.name} → {', '.join(secret.hosts)}"
            )
            return
        if value is None and self._needs_keys:
            raise UsageError(f"needs a secret, and {self.values.missing(secret.name)}")
        if secret.hosts:
            self._note(f"brokered: {secret.name} → {', '.join(secret.hosts)}")
        else:
            self._note(f"not brokered (no hosts), so its value goes into the sandbox as it is: {secret.name}")
        if secret.to == "checks" and "private-commands" in sandbox.capabilities:
            self._note(f"for checks only, so the agent's processes and theirs never run at once: {secret.name}")
        elif secret.to == "checks":
            self._note(f"the {sandbox.kind} sandbox can't ensure that the agent never sees this secret: {secret.name}")
        if value and len(value) < SHORTEST_SECRET:
            self._note(f"under {SHORTEST_SECRET} characters, so too short to remove from the record: {secret.name}")

    def _gateway_for(self, caller: Harness | Judge, who: str) -> GatewayChoice | None:
        choice = choose_gateway(caller, who, self._gateways)
        keys = choice.offer.keys if choice and choice.offer else ()
        if keys and not [name for name in keys if self.values.get(name)] and self._needs_keys:
            raise UsageError(f"needs a key for {who}, and {self.values.missing(' or '.join(keys))}")
        if model_notes := getattr(caller, "model_notes", None):
            self._note(*model_notes(choice.offer if choice else None, needs_price=self._needs_prices))
        return choice
