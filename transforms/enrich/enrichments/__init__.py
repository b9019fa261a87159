"""One module for each of the enrichments that a folder of Enrich's files can turn on."""
