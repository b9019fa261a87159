"""A bar chart as SVG."""

from collections.abc import Container, Mapping
from html import escape

_LABELS, _BARS, _ROW, _TOP = 290, 440, 22, 40


def bar_chart(title: str, values: Mapping[str, float], highlighted: Container[str]) -> str:
    scale, height = _BARS / max(values.values()), _TOP + _ROW * len(values) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABELS + _BARS + 60}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, value) in enumerate(sorted(values.items(), key=lambda item: -item[1])):
        y, length = _TOP + row * _ROW, round(value * scale)
        colour = "#d95f02" if name in highlighted else "#4c78a8"
        parts += [
            f'<text x="{_LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{length}" height="{_ROW - 5}" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 6}" y="{y + 13}">{value:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
