"""Names that a page, terminal, plot or spreadsheet could take for something other than text."""

AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "[bold]red[/nothing]",
    "\x1b[2Jwipe\x9b",
    "$\\notmath{$",
    "=1+1",
    'tab\there "quoted"\nand\rbroken',
    "NA",
    "007",
    "'=already",
    "'plain",
    "-minus",
    "@at",
    "基因/é",
    "100%s",
]
