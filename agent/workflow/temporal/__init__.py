"""A workflow's children on other machines. Temporal moves the calls, and a git remote moves all that has content.

The coordinator's side is `fleet`, `dispatch`, `courier` and `allowance`; a worker's is `worker`, `attempt`, `depot`
and `policy`. They meet in `service` (Temporal) and in `remote`, `parcels` and `trail` (git).
"""
