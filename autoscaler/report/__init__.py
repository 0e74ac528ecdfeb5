"""One HTML file that shows a plan, or simulated days side by side."""
