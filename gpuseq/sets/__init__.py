"""Plain sets, outside any sequence: two collections come in, and a matrix of similarities goes out.

`inputs` makes them sparse rows, and `counting` finds the exact intersections, on the CPU through `kernel`.
`similarity` and `bootstrap` turn those into results.
"""
