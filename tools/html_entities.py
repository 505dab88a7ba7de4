"""Prints ops/text/entities.inc, the tables of HTML's character references, from Python's."""

import html
import html.entities
import textwrap


def print_table(declaration: str, cells: list[str]) -> None:
    text = " ".join(cell.replace(" ", "~") + "," for cell in cells)
    lines = textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")
    print(f"\nstatic const {declaration}[] = {{\n{lines.replace('~', ' ')}\n}};")


def entity(name: str, meaning: str) -> str:
    return f'{{"{name}", {{{", ".join(str(ord(c)) for c in meaning)}}}}}'


print("/* The HTML standard's tables, as tools/html_entities.py prints them. Names are sorted. */")
print_table("int32_t windows_1252", [str(ord(html.unescape(f"&#{c};"))) for c in range(128, 160)])
print_table("entity entities", [entity(*item) for item in sorted(html.entities.html5.items())])
