PRICES = {"tea": 350, "cake": 450}
BASKETS = {1: ["tea", "cake", "cake"], 2: ["tea"]}


def total(basket: list[str]) -> int:
    """In cents."""
    return sum(PRICES[item] for item in basket)
