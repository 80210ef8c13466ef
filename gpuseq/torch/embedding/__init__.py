"""A small model and its training: sequences of sets come in, and unit vectors go out.

training                        fit_encoder: splits the data and runs the stages below
    supervision                 labels -> item weights, through the soft distance
    statistics                  the parts of the model that follow from the data in closed form
    imitation                   exact neighbours -> vectors
    rates                       what learns in that stage, and how fast
    descent                     the optimiser that supervision and imitation share
    figures                     held-out results, by the scores of `evaluation`, beside `baselines`
base                            what every encoder can do; `ModuleEncoder` lends it to a user's module
    readout                     cosines -> predicted distances
encoder                         SequenceEncoder
    profiles                    sequences -> the sparse features that it reads
    gated_sums                  its one heavy operation, with a fast gradient
    storage                     the model file
    first_design                the model that files of format 1 hold
"""
