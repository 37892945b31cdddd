"""How fast, how exact and how useful training in the browser is."""
