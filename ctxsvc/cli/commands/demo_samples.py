"""What the demo works on: a support conversation, notes about the account, and house rules."""

from typing import Any

from ctxsvc.memory.card import Card
from ctxsvc.prompts.prompt import Prompt

QUERY = "refund the duplicate invoice"
TAGS = ["refund", "invoice"]

_DAY = 86_400
_INVOICES = (
    '[{"id": "inv-310", "date": "03-01", "amount": 49, "status": "paid"}, '
    '{"id": "inv-311", "date": "03-01", "amount": 49, "status": "paid", "duplicate": true}]'
)
_CALL = {"name": "list_invoices", "arguments": '{"month": "March"}'}

MESSAGES: list[dict[str, Any]] = [
    {"role": "system", "content": "You are the support assistant of a hosting service."},
    {"role": "user", "content": "My card was charged twice in March."},
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": _CALL}]},
    {"role": "tool", "tool_call_id": "c1", "content": _INVOICES},
    {"role": "assistant", "content": "Invoice inv-311 is a duplicate, so I can refund it."},
    {"role": "user", "content": "First, how do I point my domain at the new server?"},
    {
        "role": "assistant",
        "content": "Add an A record with the server's address where the domain is registered. "
        "Lower its time to live a day ahead, and keep the old server up until traffic has moved.",
    },
    {"role": "user", "content": "And does the certificate renew by itself?"},
    {
        "role": "assistant",
        "content": "Yes, thirty days before it expires, as long as port 80 stays open. If it "
        "fails, we try again each night and send a warning by email a week ahead.",
    },
    {"role": "user", "content": "How long are backups kept?"},
    {"role": "assistant", "content": "Daily ones for two weeks, and monthly ones for a year."},
    {"role": "user", "content": "Good. Now please refund that duplicate invoice."},
]

PROMPTS = [
    Prompt("tone", "Be brief, and never guess an amount.", summary="House style", priority=10),
    Prompt(
        "refunds",
        "Refund a duplicate charge at once, and quote the invoice's id.",
        summary="When to refund an invoice",
        priority=7,
    ),
    Prompt("tax", "Show the rate and the amount of tax apart. " * 40, summary="Tax on an invoice"),
    Prompt("outages", "Check the status page before anything else.", summary="When a site is down"),
]


def cards(now: float) -> list[Card]:
    notes = [
        ("payment", "A refund goes back to the card that paid the invoice.", 12, 1),
        ("plan", "The account is on the team plan, with an invoice each month.", 5, 3),
        ("region", "The servers are in the Frankfurt region.", 2, 20),
        ("trial", "The free trial ended last spring.", 0, 200),
    ]
    return [
        Card(name, text, access_count=uses, last_accessed=now - days * _DAY, dwell=0.1 * uses)
        for name, text, uses, days in notes
    ]
