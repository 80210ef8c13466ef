"""Files, data frames and arrays come in and `Sequences` go out, or the other way round.

`reading.py` finds the files and tells their format. A file of whole sequences goes to its parser in
`formats/`, and a table of any source goes through `tables/`. Input is read rightly or refused with
its place, its cause and the option that settles it. Nothing here computes a distance.
"""
