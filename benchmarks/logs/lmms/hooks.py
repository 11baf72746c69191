"""Functions of the shapes that lmms-eval's own tasks have."""

from PIL import Image


def image_of(doc: dict) -> list[Image.Image]:
    return [Image.open(doc["image"]).convert("RGB")]


def lettered(doc: dict) -> str:
    return doc["question"] + "\nA. 1\nB. 2\nC. 3\nD. 4\nAnswer with the option's letter."


def letter(doc: dict) -> str:
    return "ABCD"[int(doc["answer"]) - 1]


def marked(doc: dict, results: list[str]) -> dict:
    read = results[0][-1]
    return {
        "dots_accuracy": {"question_id": doc["id"], "prediction": read, "score": float(read == letter(doc))}
    }


def mean(results: list[dict]) -> float:
    return sum(each["score"] for each in results) / len(results)
