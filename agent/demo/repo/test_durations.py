import unittest

from durations import parse


class ParseTest(unittest.TestCase):
    def test_one_unit(self):
        self.assertEqual(parse("45m"), 2700)

    def test_nonsense(self):
        self.assertRaises(ValueError, parse, "soon")
