import asyncio
import sys

import click

from snowbridge_py.cli import options
from snowbridge_py.cli.output import counted, diff, say
from snowbridge_py.workbench.cases import read_cases, run_cases


@click.command("test")
@options.files_argument
@options.config_option
def command(files: tuple[str, ...], config_path: str | None) -> None:
    """Run cases against the config's chain.

    Exits 1 if one is missed. It touches no source, target or monitor, and their variables need not be set.

    \b
    Example:
      snowbridge-py test --config config.hcl cases.hcl

    \b
    where cases.hcl holds:
      case "addresses are masked" {
        columns = { user_ipaddress = "192.0.2.7" }
        expect {
          fields = { user_ipaddress = "192.0.x.x" }
        }
      }
    """
    built = options.load_chain_or_exit("test")
    with options.errors_end_the_command():
        cases = [case for path in files for case in read_cases(path)]
        results = asyncio.run(run_cases(built, cases))
    for case, misses in zip(cases, results, strict=True):
        text = f"MISS  {case.name} ({case.place})" if misses else f"ok    {case.name}"
        say(text, indent=0, fg="red" if misses else "green")
        for miss in misses:
            say(f"route {miss.route}: {miss.what}" if miss.route else miss.what, indent=6)
            if miss.what == "outcome":  # its error is worth reading whole
                say(f"- {', '.join(miss.expected)}", indent=8, fg="red")
                say(built.hide_variables(f"+ {', '.join(miss.found)}"), indent=8, fg="green")
            elif miss.expected or miss.found:
                diff(miss.expected or ["(nothing)"], list(map(built.hide_variables, miss.found)) or ["(nothing)"], 8)
    missed = sum(map(bool, results))
    legend = " (- is expected, + is found)" if missed else ""
    click.secho(f"\n{counted(len(cases), 'case')}, {missed:,} missed{legend}", bold=True)
    sys.exit(1 if missed else 0)
