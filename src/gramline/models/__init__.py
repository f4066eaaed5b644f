"""The statistics. Nothing here knows about files of rows, the store or Prefect."""
