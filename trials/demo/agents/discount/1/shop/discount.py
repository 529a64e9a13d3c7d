def apply_voucher(total: int, voucher: int) -> int:
    return total - voucher
