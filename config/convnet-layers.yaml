# About 5 minutes on two cores, with the extra torch. It samples lightly, since one call can take seconds.
operators: [convnet-layers]
engines: [numba, torch-cpu]
repetitions: 2
num_batches: 1
