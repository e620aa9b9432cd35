"""All that a new conversation can be told, before a role decides what to show and in which order."""

from dataclasses import dataclass

from agent.memory.layers import Block, Shares
from agent.memory.recollection import Memory
from agent.memory.scratchpad import render_notes
from agent.memory.summaries import newest_within, render_summaries
from agent.plan import Plan


@dataclass(frozen=True)
class Briefing:
    shares: Shares
    repo: str
    ticket: str
    knowledge: str
    messages: list[str]
    plan: Plan
    memory: Memory
    hand_over: str
    transcripts: str
    scratchpad: str

    @property
    def repo_block(self) -> Block:
        return Block("brief", "Repo", self.repo)

    @property
    def ticket_block(self) -> Block:
        return Block("ticket", "Ticket", self.ticket)

    @property
    def knowledge_block(self) -> Block:
        return Block("knowledge", "The user's standing instructions", self.knowledge)

    @property
    def messages_block(self) -> Block:
        said = newest_within(self.messages, self.shares.messages)
        return Block("ticket", "From the user since (this outranks the ticket)", "\n\n".join(said))

    @property
    def summaries_block(self) -> Block:
        return Block("summaries", "So far", render_summaries(self.memory, self.shares.summaries, self.transcripts))

    @property
    def notes_block(self) -> Block:
        return Block("scratchpad", "Scratchpad", render_notes(self.memory.notes, self.shares.notes, self.scratchpad))

    @property
    def hand_over_block(self) -> Block:
        heading = "Hand-over from your last conversation, which grew too long"
        return Block("working", heading, self.hand_over)
