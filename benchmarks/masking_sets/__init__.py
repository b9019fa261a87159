"""Model-labelled sets of enriched events for measuring masking, written without sight of the detectors.

Each folder has `planted`, with personal values that masking should remove, and `look_alikes`, with harmless values that
it should leave. All values are invented, and every call gives the same ones. The mix of cases is a model's estimate of
real traffic, not a sample of it.
"""
