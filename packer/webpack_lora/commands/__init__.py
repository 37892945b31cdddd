"""The command line: arguments and printing. Jobs are imported when they run, so that --help is quick."""
