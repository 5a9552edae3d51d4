"""The report and the preflight page. `topics/` has a module for each table or figure, and `registry` lists them."""
