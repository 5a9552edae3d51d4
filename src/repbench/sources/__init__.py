"""From raw MIMIC-IV, any MEDS folder or the simulator to one MEDS dataset. No other code knows source columns."""
