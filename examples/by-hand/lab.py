"""Stands in for a week in the lab: fills in a sheet, and saves it as a spreadsheet in Germany would."""

import csv
import math
import sys

GAIN = {"nickel": 0.95, "copper": 0.8, "none": 0.5}

with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))

for row in rows:
    heat, minutes = float(row["parameters.heat"]), float(row["parameters.minutes"])
    if row["number"] == "7":
        row["state"], row["note"] = "failed", "the flask cracked"
    elif row["number"] != "8":  # Nobody got round to that one.
        share = GAIN[row["parameters.catalyst"]] * math.exp(-(((heat - 95) / 30) ** 2)) * (1 - math.exp(-minutes / 20))
        row["metrics.yield"], row["metrics.cost"] = f"{share:.1%}", f"{heat * minutes / 120:.2f}"

with open(sys.argv[1], "w", encoding="utf-8-sig", newline="") as file:
    writer = csv.writer(file, delimiter=";")
    writer.writerows([["Oven trials"], [], list(rows[0])])
    writer.writerows([cell.replace(".", ",") for cell in row.values()] for row in rows)
