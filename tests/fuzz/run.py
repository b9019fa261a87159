"""`make fuzz`: each parser under Atheris, within 10 s and 1 GB for any input. Finds go to `.cache/fuzz`."""

import subprocess
import sys

import atheris
import click

from tests.support.command import ROOT

with atheris.instrument_imports(include=["snowbridge_py"]):
    import snowbridge_py.config.evaluate
    import snowbridge_py.transforms.enrich.step  # noqa: F401
    from tests.fuzz.parsers import SEEDS, WORDS

PARSERS = {parser.__name__: parser for parser in SEEDS}


@click.command()
@click.argument("name", type=click.Choice(list(PARSERS)), required=False)
@click.option("--seconds", default=120, show_default=True, help="For each parser.")
def main(name, seconds):
    if not name:  # libFuzzer ends its process
        runs = [[sys.executable, "-m", __spec__.name, one, f"--seconds={seconds}"] for one in PARSERS]
        sys.exit(max(abs(subprocess.call(run)) for run in runs))
    corpus = ROOT / ".cache" / "fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[PARSERS[name]]):
        (corpus / f"seed-{number}").write_bytes(seed)
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS.split())
    (words := corpus.with_name("words")).write_text("".join(f'"{word}"\n' for word in spelt))
    options = [
        f"-dict={words}",
        f"-max_total_time={seconds}",
        "-timeout=10",
        "-rss_limit_mb=1024",
        "-max_len=8192",
        "-seed=1",
    ]
    atheris.Setup(
        [name, *options, "-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={corpus}-", str(corpus)],
        PARSERS[name],
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
