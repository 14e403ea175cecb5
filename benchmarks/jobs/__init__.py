"""One public module for each family of jobs. Each defines `jobs(device)`, which yields `Job`s."""
