"""What any part may need: errors, files, git, the project's paths, and the terminal."""
