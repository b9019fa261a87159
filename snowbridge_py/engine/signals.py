"""The signals that start a drain. The main process handles them, so workers must outlast them."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
