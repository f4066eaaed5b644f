"""The public Python names, which `gramline` itself offers."""
