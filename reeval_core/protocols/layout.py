"""Where one agent keeps things."""

from attrs import frozen


@frozen
class Install:
    """How to put one version of an agent's program into a folder.

    `script` is POSIX sh. It runs once, with the network, and fills the empty folder `$PREFIX`; the
    sandbox then shows that folder read-only at the same path, with `$PREFIX/bin` first on `PATH`. A
    failing script says on stderr what it lacks.
    """

    name: str
    version: str
    script: str


@frozen
class Image:
    """A base image and the recipe that adds the agent. With no recipe, the agent can't be installed."""

    base: str
    install: Install | None = None


@frozen
class Layout:
    """`rules_file` and `workspace_skills` are workspace paths, and `home_skills` starts with `~/`."""

    name: str
    image: Image
    rules_file: str = "AGENTS.md"
    home_skills: str = "~/.agents/skills"
    workspace_skills: str = ".agents/skills"
    egress_hosts: tuple[str, ...] = ()
