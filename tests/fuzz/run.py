"""`make fuzz`: each parser under Atheris, within 10 s and 1 GB for any input. Finds go to `.cache/fuzz`.

Following coverage makes Python code many times slower. So a guided run first gathers inputs that reach far, and a run
at full speed then mutates those.
"""

import importlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import atheris
import click

from tests.support.command import ROOT

_LONGEST = {"hcl": 96, "configs": 2048, "events": 4096}


def _parsers():
    module = importlib.import_module("tests.fuzz.parsers")
    return {parser.__name__: (parser, seeds, module.WORDS) for parser, seeds in module.SEEDS.items()}


def _fuzz(name, is_guided, limit):
    """libFuzzer ends its process."""
    with atheris.instrument_imports(include=["snowbridge_py" if is_guided else "nothing"]):
        importlib.import_module("snowbridge_py.transforms.enrich.step")
        parser, seeds, words = _parsers()[name]
    (corpus := ROOT / ".cache" / "fuzz" / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words.split())
    (dictionary := corpus.with_suffix(".words")).write_text("".join(f'"{word}"\n' for word in spelt))
    longest = max(map(len, seeds)) + 64 if is_guided and name == "hcl" else _LONGEST.get(name, 1024)
    options = [f"-dict={dictionary}", limit, "-timeout=10", "-rss_limit_mb=1024", f"-max_len={longest}", "-seed=1"]
    options += ["-verbosity=0", "-print_final_stats=1", "-keep_seed=1", f"-artifact_prefix={corpus}-", str(corpus)]
    atheris.Setup([name, *options], parser if is_guided else atheris.instrument_func(lambda data: parser(data) or None))
    atheris.Fuzz()


def _inputs(name, *options):
    done = subprocess.run([sys.executable, "-m", __spec__.name, name, *options], capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{name}:\n{(done.stdout + done.stderr)[-4000:].decode(errors='replace')}")
    return int(re.search(rb"number_of_executed_units: (\d+)", done.stderr)[1])


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=60, show_default=True, help="Of the guided run, for each parser.")
@click.option("--inputs", default=1_000_000, show_default=True, help="Of the run at full speed, for each parser.")
@click.option("--at-once", default=2, show_default=True, help="How many parsers run side by side.")
@click.option("--stage", type=click.Choice(["guided", "fast"]), hidden=True)
def main(names, seconds, inputs, at_once, stage):
    if stage:
        _fuzz(names[0], stage == "guided", f"-max_total_time={seconds}" if stage == "guided" else f"-runs={inputs}")

    def row(name):
        guided, fast = (
            _inputs(name, f"--stage={one}", f"--seconds={seconds}", f"--inputs={inputs}") for one in ("guided", "fast")
        )
        return f"| {name} | {guided:,} | {fast:,} |"

    print("| parser | guided inputs | inputs at full speed |\n| --- | --: | --: |")
    with ThreadPoolExecutor(at_once) as threads:
        for text in threads.map(row, names or _parsers()):
            print(text, flush=True)


if __name__ == "__main__":
    main()
