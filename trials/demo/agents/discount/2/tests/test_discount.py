import unittest

from shop.discount import apply_voucher


class TestDiscount(unittest.TestCase):
    def test_a_voucher_comes_off_the_total(self):
        self.assertEqual(apply_voucher(800, 500), 300)

    def test_a_total_never_goes_below_zero(self):
        self.assertEqual(apply_voucher(350, 500), 0)
