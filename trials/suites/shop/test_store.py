import unittest

import store


class Test(unittest.TestCase):
    def test_it(self):
        self.assertEqual(len(store.ORDERS), 2)
