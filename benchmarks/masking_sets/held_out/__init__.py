"""These sets were written after the detectors were tuned, to show what to expect of other traffic."""
