"""Results for people to read: text, figures and the report page."""
