"""Draw receipts, and write a table of four questions about each picture.

    python examples/receipts.py 12

It writes receipts/*.png and receipts.csv in the current folder. Each receipt is drawn in two sizes of print.
A larger number adds receipts and leaves the earlier ones as they were.
"""

import argparse
import csv
import random
from datetime import date, timedelta
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SHOPS = ("Corner Bakery", "Green Grocer", "Harbour Books", "North Hardware", "Station Cafe")
GOODS = ("Bread", "Candles", "Coffee", "Notebook", "Soap", "String", "Tea")
PRINT_SIZES = ((28, 12), (20, 8))  # in pixels; receipts take turns at these pairs
PAYMENTS = {"Visa": "card|Visa card", "Cash": ""}  # each with the other answers that are right too
COLUMNS = (
    *("image", "question", "answer", "kind", "accepted", "answer.shop", "answer.date", "answer.total"),
    *("task", "cluster", "difficulty"),
)


def draw(lines: list[str], size: int, left: int, path: Path) -> str:
    """Save the lines as a receipt. Returns the box around the last of them, in pixels."""
    image = Image.new("L", (384, 384), 250)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for row, line in enumerate(lines):
        pen.text((left, 24 + 42 * row), line, fill=20, font=font)
    image.save(path)
    return ", ".join(map(str, pen.textbbox((left, 24 + 42 * row), lines[-1], font=font)))


def rows_of(number: int) -> list[dict[str, object]]:
    chance = random.Random(number)
    shop, paid = chance.choice(SHOPS), chance.choice(list(PAYMENTS))
    day = date(2026, 1, 1) + timedelta(chance.randrange(365))
    code = f"BK-{chance.randrange(1000, 10000)}"
    cents = {name: chance.randrange(100, 2000) for name in chance.sample(GOODS, 2)}
    total = f"{sum(cents.values()) / 100:.2f}"
    items = [f"{name}  {price / 100:.2f}" for name, price in cents.items()]
    lines = [shop, f"{day.day} {day:%B %Y}", f"Order {code}", *items, f"Paid by {paid}", f"TOTAL {total}"]
    rows = []
    for size in PRINT_SIZES[number % 2]:
        image = f"receipts/{number:03}-{size}px.png"
        box = draw(lines, size, chance.randrange(16, 120), Path(image))
        fields = {"answer.shop": shop, "answer.date": day.isoformat(), "answer.total": total}
        questions = {
            "fields": {"question": "Give the shop, date and total as a JSON object.", **fields},
            "order": {"question": "What is the order code?", "answer": code, "kind": "contains"},
            "payment": {"question": "How was it paid? One word.", "answer": paid, "accepted": PAYMENTS[paid]},
            "box": {"question": "Give the bounding box of the TOTAL line.", "answer": box, "kind": "box"},
        }
        about = {"image": image, "cluster": f"receipt {number}", "difficulty": size}
        rows += [{**about, "task": task, **row} for task, row in questions.items()]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw receipts, and write receipts.csv.")
    parser.add_argument("receipts", type=int, nargs="?", default=12, help="how many (default: 12)")
    parser.add_argument("--typo", action="store_true", help="mistype one answer, to practise correcting it")
    args = parser.parse_args()
    Path("receipts").mkdir(exist_ok=True)
    rows = [row for number in range(args.receipts) for row in rows_of(number)]
    if args.typo:
        rows[0]["answer.total"] = str(rows[0]["answer.total"]).replace(".", "")
    with Path("receipts.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerows(rows)


if __name__ == "__main__":
    main()
