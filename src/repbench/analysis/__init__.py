"""The analyses behind the report. They read patient-level files and weights, and write aggregate tables."""
