"""Plain sets, with no sequence around them: inputs -> sparse rows -> exact intersections -> similarities."""
