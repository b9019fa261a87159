"""The detectors are improved with the help of these sets, so their rates here are the best case."""
