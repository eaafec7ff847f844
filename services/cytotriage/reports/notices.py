"""The research-use notices and the model's description, which every kind of output carries."""

RESEARCH_USE = "For research use. This is the machine's call; a person must review it."
REPORT_NOTICE = "For research use. The result is that of its signers. It is no advice on the patient's management."


def model_status(name: str, trained_on: str, validated_on: str) -> str:
    return f"Model {name}\n  Trained on: {trained_on}\n  Validated on: {validated_on}"
