"""Parquet files and Iceberg tables."""
