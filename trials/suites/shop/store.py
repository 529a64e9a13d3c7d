ORDERS = [{"id": 1, "total": 1250}, {"id": 2, "total": 990}]
