"""For the python step. Makes one event for each product entity, and filters events that have none."""

from snowbridge_py.transforms.python import ScriptMessage


def main(message: ScriptMessage) -> list[ScriptMessage]:
    pieces = []
    for product in message.event.contexts:
        if product.schema.startswith("iglu:com.acme/product/"):
            piece = message.copy()
            piece.event.contexts = [product]
            piece.event["ti_sku"] = piece.key = product.data["sku"]
            pieces.append(piece)
    return pieces
