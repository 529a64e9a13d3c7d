def apply_voucher(total: int, voucher: int) -> int:
    return max(total - voucher, 0)
