import unittest

from shop.report import takings


class TestReport(unittest.TestCase):
    def test_totals_are_summed(self):
        self.assertEqual(takings([{"id": 1, "total": 1250}, {"id": 2, "total": 50}]), "$13.00")
