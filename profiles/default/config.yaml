# Snakemake loads this by itself.
scheduler: greedy       # jobs run one at a time, so there is nothing to optimise
nolock: true            # the supervisor's own lock cannot go stale
rerun-incomplete: true  # resume after kill -9
keep-going: true
drop-metadata: true     # the store, not Snakemake's notes, says what is measured
force: true             # rebuild the target on every request, since the store can change unseen
quiet: [progress, rules, host]  # the jobs report their own progress
