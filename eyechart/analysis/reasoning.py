"""The reasoning that a provider sent with a reply. A verified study does not keep it in memory."""

from __future__ import annotations

from collections.abc import Container

from eyechart.evidence.study import Study


def reasonings(study: Study, slots: Container[int]) -> dict[int, str]:
    """The provider's reasoning, for those of these calls that have any."""
    return {
        record.slot: record.reply.reasoning
        for record in study.records()
        if record.reply and record.reply.reasoning and record.slot in slots
    }
