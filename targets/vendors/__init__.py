"""One file for each analytics or advertising service. `snowbridge_py.connectors.vendors` has what they share."""
