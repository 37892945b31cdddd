"""Any trainer's files to one `Adapter`. NumPy and the standard library only, so that it runs in Pyodide."""
