"""One module for each file format of whole sequences: a file comes in and `Sequences` go out, or back."""
