"""The `js` and `jsEnrichment` steps, on V8."""
