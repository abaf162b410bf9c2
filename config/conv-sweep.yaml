operators: [conv-sweep]
engines: [numba, torch-cpu]
