"""Forward, filter and mask Snowplow events. Plugins import from `snowbridge_py.plugin`."""

PRODUCT = "snowbridge-py"
__version__ = "0.1.0"
