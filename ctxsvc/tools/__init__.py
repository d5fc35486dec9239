"""Which of a request's tools are sent whole, and the search that finds the rest."""
