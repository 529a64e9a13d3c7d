import unittest

from shop.orders import export


class TestOrders(unittest.TestCase):
    def test_each_order_has_its_total_in_cents(self):
        self.assertEqual(export()[0], {"id": 1, "total": 1250})
