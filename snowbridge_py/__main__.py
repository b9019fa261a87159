"""The entry point."""

import gc

from snowbridge_py.support.core_files import forbid_core_files


def main() -> None:
    forbid_core_files()
    # Imports and the parser's tables make no garbage, and looking for some costs a tenth of the start-up.
    gc.set_threshold(200_000)
    from snowbridge_py import cli

    cli.main()


if __name__ == "__main__":
    main()
