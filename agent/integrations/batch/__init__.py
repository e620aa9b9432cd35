"""Many tickets as one workflow: reading them, the script that runs them, and what became of each."""
