"""From an unknown MEDS dataset to a draft of its site file."""
