"""A trial imported from vlm-perception's results. The source row stands as the response. Read only."""

from __future__ import annotations

from abc import abstractmethod

from eyechart.protocols.base import Asked, Json, Protocol, Reply


class ImportedRow(Protocol):
    def read_request(self, request: Json, model: str) -> Asked:
        raise ValueError("an import has no requests")

    def read_reply(self, response: Json) -> Reply | None:
        row = response.get("row")
        return self.read_row(row) if isinstance(row, dict) and not row.get("error") else None

    @abstractmethod
    def read_row(self, row: Json) -> Reply | None:
        """The reply in a row that records no error."""


class VlmPerceptionResult(ImportedRow):
    name = "vlm-perception-result/1"

    def read_row(self, row: Json) -> Reply | None:
        text, trace = row.get("raw_response"), row.get("reasoning_trace")
        return (
            Reply(text, reasoning=trace if isinstance(trace, str) else "") if isinstance(text, str) else None
        )


PROTOCOL = VlmPerceptionResult()
