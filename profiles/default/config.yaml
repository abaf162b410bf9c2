# Snakemake loads this by itself. A workflow that takes ours in as a module does without it.
scheduler: greedy         # jobs run one at a time, so there is nothing to optimise
scheduler-subsample: 500  # choosing the next job must stay cheap in a large grid
nolock: true              # the supervisor's own lock cannot go stale
rerun-incomplete: true    # resume after kill -9
keep-going: true
drop-metadata: true       # the store, not Snakemake's notes, says what is measured
quiet: [host]
