"""What a loaded model or resolver says about texts, as the tables that users and tasks get."""
