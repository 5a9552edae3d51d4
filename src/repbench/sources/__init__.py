"""Turn each kind of data into one MEDS dataset. `registry` lists the kinds. No other code knows source columns."""
