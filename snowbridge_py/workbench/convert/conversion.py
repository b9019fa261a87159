"""Puts the parts of a converted config together, and checks the result as `validate` does."""

import re
import tempfile
from dataclasses import dataclass

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import load_config
from snowbridge_py.workbench.convert import services
from snowbridge_py.workbench.convert.bento_fields import BentoFields, Remarks
from snowbridge_py.workbench.convert.bento_inputs import convert_input
from snowbridge_py.workbench.convert.bento_outputs import OUTPUTS, convert_output, s3_folder
from snowbridge_py.workbench.convert.bento_processors import convert_processors
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, code_of
from snowbridge_py.workbench.convert.yaml_reading import UnreadableYamlError, read_yaml

_FAILURE_FILE = "failed-events.jsonl"
# These are the variables that have no default, or an empty one, as `HclExpression.of_variable` writes them.
_OPEN_VARIABLE = re.compile(r'\benv\.(\w+)|\benv\["([\w.]+)"\]|\benv\("([\w.]+)"\) == "" \? "" :')
_NAMES_A_FILE = re.compile(r" *(tls \{|(ca|cert|key)_file +=)")


@dataclass(frozen=True)
class Conversion:
    # It is empty if anything was refused.
    hcl: str
    remarks: Remarks


def convert(text: str) -> Conversion:
    remarks = Remarks()
    try:
        root = read_yaml(text)
    except UnreadableYamlError as error:
        return Conversion("", Remarks({(error.line, str(error))}))
    if not isinstance(root.content, dict):
        return Conversion("", Remarks({(1, "this is no config of Bento, which has input:, pipeline: and output:")}))
    top = BentoFields(root, "", remarks)
    lines = list(_config(top).lines())
    top.refuse_the_rest()
    if not remarks.refusals:
        remarks.refusals = _mistakes(lines)
    return Conversion("" if remarks.refusals else "".join(f"{line}\n" for line, _ in lines), remarks)


def _config(top: BentoFields) -> HclBlock:
    config = HclBlock("", 1)
    top.as_comment(config, "http logger metrics tracer shutdown_delay shutdown_timeout tests")
    top.group("buffer").component(["none"], default="none")
    top.group("error_handling").skip_defaults(strategy="none")
    reading, pipeline, writing = top.group("input"), top.group("pipeline"), top.group("output")
    pipeline.as_comment(config, "threads")

    source, buffer, transform = config.add("source", reading.line), config.add("buffer"), config.add("transform")
    for owner in (reading, pipeline, writing):
        convert_processors(owner, transform)
    server = top.group("http")
    server.skip(*server.names())
    source_name = convert_input(reading, source, server)
    target_names = _outputs(writing, config)

    if source_name == "http" and "archive" in target_names:
        buffer.set("path", "spool")
        writing.warn(
            "",
            "A sender cannot wait until an object is full, so requests wait unmasked in the folder spool. Put that on "
            "a disk that outlives the daemon.",
        )
    config.add("failure_target").add('use "file"').set("path", _FAILURE_FILE)
    writing.warn(
        "",
        f"A message that a step cannot read, or that a target refuses, goes unmasked to {_FAILURE_FILE}, and the run "
        "goes on. To keep such messages elsewhere, change failure_target.",
    )
    return config


def _outputs(writing: BentoFields, config: HclBlock) -> list[str]:
    """Returns the names of the targets."""
    writing.as_comment(config, "label")
    if not (found := writing.component([*OUTPUTS, "broker"], default="stdout")):
        return []
    if found[0] != "broker":
        return [convert_output(*found, config.add("target", writing.line))]
    broker, target_names, route_names = found[1], [], set[str]()
    if broker.literal("pattern", "fan_out") != "fan_out":
        broker.refuse("pattern", "has an equal here only as fan_out")
    broker.skip_defaults(copies="1")
    services.batching_as_comment(broker, config)
    folders: set[str] = set()
    for output in broker.groups("outputs", required=True):
        label = output.text("label").literal
        route = config.add("route", output.line)
        convert_processors(output, route.add("transform"))
        if found := output.component(list(OUTPUTS)):
            target_names.append(convert_output(*found, route.add("target")))
            if found[0] == "aws_s3":
                if (url := code_of(s3_folder(found[1]))) in folders:
                    found[1].refuse("path", "would share its folder with another output; give each a fixed folder")
                folders.add(url)
            route.opening = f'route "{_route_name(label or found[0], route_names)}"'
    return target_names


def _route_name(wanted: str, taken: set[str]) -> str:
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:34]
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def _mistakes(lines: list[tuple[str, int]]) -> set[tuple[int, str]]:
    """What `validate` would refuse on any machine. This machine's variables and certificates have no say."""
    hcl = "".join(f"{line}\n" for line, _ in lines)
    names = sorted({"".join(groups) for groups in _OPEN_VARIABLE.findall(hcl)})
    stand_ins = {name: f"stand-in-{number}" for number, name in enumerate(names)}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".hcl") as file:
        file.write(hcl)
        file.flush()
        try:
            load_config(file.name, stand_ins)
        except InvalidConfigError as error:
            reported = re.findall(rf"^{re.escape(file.name)}(?::(\d+):\d+)?: (.*)", str(error), re.MULTILINE)
        else:
            return set()
    mistakes = set()
    for number, text in reported:
        line, yaml_line = lines[int(number or 1) - 1]
        has_stand_in = not stand_ins.keys().isdisjoint(re.findall(r'\benv[.(\["]+([\w.]+)', line))
        if not (has_stand_in or _NAMES_A_FILE.match(line)):
            mistakes.add((yaml_line, f"the HCL for this would not be valid: {text}"))
    return mistakes
