"""The main process handles these signals, so workers must outlast them."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
HANDLED_SIGNALS = (*STOP_SIGNALS, signal.SIGHUP)


def ignore_signals() -> None:
    """In a process whose parent decides when it stops. The parent blocked them until now, for a group's signal."""
    for number in HANDLED_SIGNALS:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the programs that a script runs
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
