"""Tables and figures, made from aggregate results alone."""
