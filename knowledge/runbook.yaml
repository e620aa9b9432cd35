- key: checks
  value: >-
    `make lint` runs ruff, strict mypy on the source, and import-linter. `make test` needs a Docker engine, which a
    sandbox lacks: there, run the tests that need none with `python -m pytest tests/unit tests/knowledge`.

- key: layers
  value: >-
    Imports point down the table in docs/architecture.md. Only agent/llm imports litellm, only agent/sandbox imports
    docker and playwright, and only agent/store imports sqlite-utils. Heavy imports are `lazy import`s, at the top.

- key: style
  value: >-
    A file has one job. A comment gives a reason, briefly. Source has type annotations, and tests need none. A change
    rewrites the docs that it outdates, and no doc keeps a history.

- key: tests
  value: >-
    Test behaviour through real parts; only hosted services get a loopback stand-in (tests/support/wires). No test
    skips, asserts on a time, or contacts anything but servers that it starts.
  paths: ["tests/**"]
  tags: [test, tests]

- key: stored_formats
  value: >-
    What a release stored must open in every later one. Never edit a released migration; add another. An event's class
    name and fields are stored, so a new field needs a default and a rename needs a migration.
  paths: ["agent/store/**", "agent/events.py", "agent/records.py", "agent/workflow/events.py"]
  tags: [store, migration, event]

- key: code_that_runs_in_the_sandbox
  value: These files run on the image's own Python, so they keep to the standard library of Python 3.8.
  paths: ["agent/sandbox/guest/**", "agent/workspace/inside/**", "agent/workflow/primitives.py"]
  tags: [guest]

- key: prompts
  value: >-
    Prompts and tool descriptions are paid for on every turn, so keep them short, and keep what is stable first. After
    a change, run `python -m benchmarks job` and compare the bill.
  paths: ["agent/planner/**", "agent/executor/**"]
  tags: [prompt]
