"""A small model and its training: sequences of sets come in, and unit vectors go out.

training                        fit_encoder: splits the data and runs the stages below
    supervision                 labels -> item weights, through the soft distance
    imitation                   exact neighbours -> vectors
    descent                     the optimiser that both share
    evaluation                  held-out figures
encoder                         SequenceEncoder
    profiles                    sequences -> the sparse features that it reads
    gated_sums                  its one heavy operation, with a fast gradient
    readout                     cosines -> predicted distances
    storage                     the model file
"""
