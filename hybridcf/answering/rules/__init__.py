"""The rules by which a request steers a list of items: `boost`, `pin`, `at_most` and `explore`."""
