"""The nightly file of open orders for the warehouse."""

import csv
import io
from dataclasses import dataclass
from datetime import date


@dataclass
class Order:
    number: int
    item: str
    quantity: int
    due: date


def export(orders):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=";", lineterminator="\n")
    writer.writerow(["order", "item", "quantity"])
    for order in orders:
        writer.writerow([order.number, order.item, order.quantity])
    return out.getvalue()
