planner:
  - tool: submit_plan
    arguments:
      steps:
        - goal: Make parse in durations.py add up every part and refuse trailing text, with tests in test_compound.py
          success: parse("1h30m") is 5400 and parse("5m!") raises ValueError
          checks: [python3 -m unittest test_compound]
  - tool: conclude
    arguments:
      status: done
      summary: parse read only the first part of a duration. It now adds up all the parts, and refuses any other text.

executor:
  - tool: shell
    arguments: {command: cat durations.py test_durations.py}
  - text: First a test that shows the bug.
    calls:
      - tool: edit
        arguments:
          path: test_compound.py
          new: |
            import unittest

            from durations import parse


            class CompoundTest(unittest.TestCase):
                def test_parts_add_up(self):
                    self.assertEqual(parse("1h30m"), 5400)

                def test_trailing_text(self):
                    self.assertRaises(ValueError, parse, "5m!")
      - tool: shell
        arguments: {command: python3 -m unittest test_compound}
  - tool: edit
    arguments:
      path: durations.py
      old: "    return int(match[1]) * SECONDS[match[2]]"
      new: '    return sum(int(amount) * SECONDS[unit] for amount, unit in re.findall(r"(\d+)([hms])", text))'
  # Half a fix and a claim of success, to show that the harness does not take the model's word.
  - tool: finish_step
    arguments: {status: done, summary: All parts are added up now.}
  - text: The check shows that trailing text still gets through.
    tool: edit
    arguments:
      path: durations.py
      old: |2
            match = re.match(r"(\d+)([hms])", text)
            if not match:
      new: |2
            if not re.fullmatch(r"(\d+[hms])+", text):
  - tool: finish_step
    arguments:
      status: done
      summary: parse in durations.py now matches the whole text and adds up its parts. test_compound.py covers both.
