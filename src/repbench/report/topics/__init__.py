"""A module for each topic of the report. `report/topic.py` says what a topic holds."""
