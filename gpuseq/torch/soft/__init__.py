"""The soft edit distance: batches or cost matrices come in, and differentiable distances go out.

    set_costs -> module          sets or embeddings to a cost for each pair of sets
                   |
              functional         checks; the prices of insertion and deletion
                   |
                  ops            the custom operator and its derivatives
                /  |  \\
             cpu  cuda  plain
"""
