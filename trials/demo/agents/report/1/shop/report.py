import json
import sys


def takings(orders: list[dict[str, int]]) -> str:
    cents = sum(order["total"] for order in orders)
    return f"${cents / 100:.2f}"


if __name__ == "__main__":
    print(takings(json.load(sys.stdin)))
