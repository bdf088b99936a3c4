"""All SQL. One module a table; every function takes the transaction that it works in."""
