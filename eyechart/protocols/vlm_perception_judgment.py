"""A judge's labels, imported from vlm-perception. The source row stands as the response. Read only."""

from __future__ import annotations

import json

from eyechart.protocols.base import Json, Reply
from eyechart.protocols.vlm_perception_result import ImportedRow


class VlmPerceptionJudgment(ImportedRow):
    name = "vlm-perception-judgment/1"

    def read_row(self, row: Json) -> Reply | None:
        labels = row.get("judgment")
        return Reply(json.dumps(labels, ensure_ascii=False)) if isinstance(labels, dict) else None


PROTOCOL = VlmPerceptionJudgment()
