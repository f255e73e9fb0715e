"""Reading whatever a user gives to a command, such as prose, lists and tables of items."""
