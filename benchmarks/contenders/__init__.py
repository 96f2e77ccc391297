"""Each function takes a source and a task, and returns an `Epoch`. All use one thread unless told otherwise."""
