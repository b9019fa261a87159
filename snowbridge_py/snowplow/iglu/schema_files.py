"""Says what is wrong with the file of a schema."""

from pathlib import Path

from snowbridge_py.support.text_files import decode_json


def problem_of_file(path: Path, *, must_compile: bool) -> str | None:
    try:
        schema = decode_json(path.read_bytes())
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}"
    except ValueError as error:
        return f"{path} counts as missing, because {error}"
    if not must_compile:
        return None
    from snowbridge_py.snowplow.iglu.validator import Validator, successor_of  # Many configs validate nothing.

    try:
        if not successor_of(schema, path.name):
            Validator(schema)
    except ValueError as error:
        (issue,) = error.args[0]["schemaIssues"]
        return f"{path} is not a valid schema, so all its data fails: at {issue['path']}, {issue['message']}"
    return None
