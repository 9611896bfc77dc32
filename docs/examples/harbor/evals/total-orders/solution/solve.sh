#!/bin/bash
python3 - << 'END'
import collections, csv, json

totals = collections.Counter()
for order in {row["order"]: row for row in csv.DictReader(open("orders.csv"))}.values():
    if order["status"] != "refunded":
        totals[order["customer"]] += int(order["cents"])
json.dump(totals, open("totals.json", "w"))
END
