import json

from shop.store import BASKETS, total


def export() -> list[dict[str, object]]:
    return [{"id": id, "total": f"{total(basket) / 100:.2f}"} for id, basket in BASKETS.items()]


if __name__ == "__main__":
    print(json.dumps(export()))
