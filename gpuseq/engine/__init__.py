"""What to compute: packed sequences and a measure come in, and a matrix, neighbours or a store goes out.

    Job --tiles--> executor --> back end --> reduction

`job` checks a request and decides whether it is symmetric. `tiles` cuts it into rectangles, and `duplicates`
spares it repeated sequences. An executor runs the tiles somewhere, and a reduction keeps what it needs.
"""
