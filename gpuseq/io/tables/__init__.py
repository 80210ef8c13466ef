"""Tables come in, from files or frames, and `Sequences` go out. Every source takes the same steps:

1. `header.py` finds the columns that the user named.
2. `arrow.py` holds each as its distinct values (`columns.py`). `delimited.py` and `workbook.py`
   supply the cells of files that people save, which `sheets.py` tidies.
3. `events.py` leaves one item in each row and deals with gaps; `lists.py` splits cells of several items.
4. `times.py` reads the times, and `timeline.py` puts them in periods and counts them from their origins.
5. `assembly.py` joins the files and forms the sets: of events by `grouping.py`, or of `intervals.py`.
"""
