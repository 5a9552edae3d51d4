"""Work out all that a run consists of before any job starts, so that a dry run shows the whole DAG."""
