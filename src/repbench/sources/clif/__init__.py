"""The tables of CLIF 2.x, the Common Longitudinal ICU data Format."""
