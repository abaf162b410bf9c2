operators: [convnet-layers]
engines: [numba, torch-cpu]
repetitions: 2
num_batches: 1
