"""From public rows to a verdict. Only `gather` reads a ledger; the rest needs the rows alone."""
