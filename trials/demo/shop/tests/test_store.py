import unittest

from shop.store import total


class TestStore(unittest.TestCase):
    def test_a_basket_costs_the_sum_of_its_items(self):
        self.assertEqual(total(["tea", "cake"]), 800)
