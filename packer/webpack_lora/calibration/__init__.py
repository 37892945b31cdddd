"""--calibrate: rounds a base's matrices against the inputs that they really get."""
