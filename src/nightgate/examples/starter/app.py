"""The system under test. Replace the body of `route` with a call to your own."""

KEYWORDS = {
    "billing": ("invoice", "charge", "refund", "payment", "receipt"),
    "account": ("password", "log in", "email address", "username", "two-factor"),
    "technical": ("crash", "error", "slow", "blank", "sync"),
}


def route(ticket):
    """Takes the `input` of one case and returns JSON data. It may also be `async`."""
    text = ticket["text"].lower()
    for team, words in KEYWORDS.items():
        if any(word in text for word in words):
            return {"team": team}
    return {"team": "general"}
