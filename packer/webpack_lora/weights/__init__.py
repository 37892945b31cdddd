"""The packed formats. NumPy and the standard library only, so that it runs in Pyodide."""
