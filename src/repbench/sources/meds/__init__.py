"""An existing MEDS dataset."""
