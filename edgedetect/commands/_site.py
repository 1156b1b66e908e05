"""The options of the commands that read or change a node's state folder."""

import functools
import getpass
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def state_options(function: Callable[..., None]) -> Callable[..., None]:
    path = click.Path(path_type=Path)
    config = click.option(
        "--config", type=path, help="The agent's config.  [default: the installed one]"
    )
    state_dir = click.option("--state-dir", type=path, help="The agent's state folder.")
    return config(state_dir(function))


def with_site(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that find the state, and passes the open store as the first argument."""

    @state_options
    @functools.wraps(function)
    def run(config: Path | None, state_dir: Path | None, **arguments: Any) -> None:
        from edgedetect_agent.config import installed_config
        from edgedetect_agent.storage.node_store import open_existing

        agent = installed_config(config, state_dir)
        with open_existing(agent.state_dir, agent.model) as site:
            function(site, **arguments)

    return run


def author() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
