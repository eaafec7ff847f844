"""The research-use notices and the model's description, which every kind of output carries."""

RESEARCH_USE = "For research use. This is the machine's call; a person must review it."


def report_notice(own_statement: str | None = None, *, has_standard_comments: bool = False) -> str:
    """Returns a signed report's notice. A laboratory's standard comments may well recommend a follow-up."""
    no_advice = " This report does not recommend treatment or follow-up." * (not has_standard_comments)
    return f"{own_statement or 'For research use.'} The result is that of its signers.{no_advice}"


def model_status(name: str, trained_on: str, validated_on: str) -> str:
    return f"Model {name}\n  Trained on: {trained_on}\n  Validated on: {validated_on}"
