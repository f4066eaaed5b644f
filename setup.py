"""Installs the folders at the top of the repository as subpackages of `gramline`."""

from setuptools import find_packages, setup

FOLDERS = {"gramline": "src/gramline"} | {
    f"gramline.{name}": name for name in ("core", "flows", "models", "reports", "storage", "tasks")
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{root}.{name}" for root, folder in FOLDERS.items() for name in find_packages(folder)),
    ],
    package_data={"": ["py.typed", "*.css", "*.html", "*.js", "*.sql", "*.toml", "*.tsv", "*.txt"]},
)
