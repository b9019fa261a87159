"""The entry point."""

import gc


def main() -> None:
    # Imports and the parser's tables make no garbage, and looking for some costs a tenth of the start-up.
    gc.set_threshold(200_000)
    from snowbridge_py import cli

    cli.main()


if __name__ == "__main__":
    main()
