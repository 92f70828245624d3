"""The `fde` command. Each command imports what it needs when it runs, so that --help is quick."""

import sys

import typer

from app.cli import evaluating, exits, service, stored

cli = typer.Typer(
    help="Distributional off-policy evaluation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.add_typer(evaluating.commands)
cli.add_typer(stored.commands)
cli.add_typer(service.commands)
cli.add_typer(service.key_commands, name="keys")


def main() -> None:
    try:
        cli()
    except Exception as error:
        from fde.errors import FdeError

        if not isinstance(error, FdeError):
            raise
        print(f"Error ({error.code}): {error.detail}", file=sys.stderr)
        if "--json" in sys.argv:
            print(error.problem.model_dump_json(indent=2))
        sys.exit(exits.BY_PROBLEM.get(error.code, exits.REFUSED))
