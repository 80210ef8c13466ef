"""The stated limits. Together they keep every sum of gains within 64 bits."""

MAX_LENGTH = 1_000_000
MAX_SET_SIZE = 10_000_000
MAX_COST = 1_000_000
MIN_WEIGHT, MAX_WEIGHT = 1e-9, 1e9
