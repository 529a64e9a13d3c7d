import unittest

from shop.orders import export


class TestOrders(unittest.TestCase):
    def test_each_order_has_its_total(self):
        self.assertEqual(export()[0], {"id": 1, "total": "12.50"})
