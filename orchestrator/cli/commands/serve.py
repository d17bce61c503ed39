"""`serve`."""

from typing import Annotated

import typer

from orchestrator.cli.options import RunsDir
from orchestrator.cli.ui.console import complain, say

DEFAULT_PORT = 8765


def serve(
    port: Annotated[
        int,
        typer.Option(
            metavar="P", min=0, max=65535, help="The port to listen on. 0 picks a free one."
        ),
    ] = DEFAULT_PORT,
    runs_dir: RunsDir = None,
) -> None:
    """Follow and steer every run from a browser. Ctrl-C leaves the runs going."""
    from orchestrator.serve.server import WebServer
    from orchestrator.settings import load_settings

    root = load_settings(runs_dir).runs_dir.resolve()
    server = WebServer(root, port)
    complain(f"Serving the runs in {root}. Whoever has this link can steer them and start more:")
    say(server.link)
    tunnel = f"{server.port}:127.0.0.1:{server.port}"
    complain(f"To open it on another machine, first run there: ssh -N -L {tunnel} THIS-MACHINE")
    try:
        server.run()
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
