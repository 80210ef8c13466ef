import gpuseq

COLUMNS = {"sequence": "customer", "time": "date", "item": "sku"}


def by_id(X):
    return dict(zip(X.ids.tolist(), X, strict=True))


def read_saved(folder, name, content, **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return gpuseq.read(path, **options)


def exactly(X):
    """All that `X` holds, written so that 1, 1.0, True and "1" differ."""
    sets = [[sorted(map(repr, members)) for members in sequence] for sequence in X]
    return sets, repr(X.ids.tolist()), X.labels is None or repr(X.labels.tolist())


def timed(X):
    """By id, each set with its absolute time."""
    return {
        id: [(own.origin + t, s) for t, s in zip(own.times, own, strict=True)] for id, own in by_id(X).items()
    }
