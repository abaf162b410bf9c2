"""The experiment: workloads, engines, measuring, records and tables."""
