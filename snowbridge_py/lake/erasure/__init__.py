"""Erases people from archives: folders of lines or Parquet, and Iceberg tables."""
