"""What a site does. Other code reaches a task through `registry`."""
