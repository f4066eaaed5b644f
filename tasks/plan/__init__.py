"""What is out of date, and why. Planning imports no Prefect, so an idle run is quick."""
