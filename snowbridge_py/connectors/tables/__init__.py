"""What the targets that fill typed tables share: Parquet, Iceberg and the databases."""
