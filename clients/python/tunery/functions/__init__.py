"""`Study.optimize`: calls a Python function on each trial, in this process, in child processes, or in jobs on workers.

`loop` hands trials to a `Runner`, of which `serial`, `processes` and `jobs` each have one. A child process runs
`process_main`. A job runs `start_job` and then `job_main`, which loads no gRPC, and speaks only through its log.
"""
