"""Files, data frames and arrays in and out of `Sequences`."""
