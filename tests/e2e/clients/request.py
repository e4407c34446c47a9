"""Usage: request.py httpx|requests METHOD URL KEY [LABEL]. Prints the response's label."""

import importlib
import sys

library, method, url, key, *label = sys.argv[1:]
response = importlib.import_module(library).request(
    method, url, headers={"Authorization": f"Bearer {key}"}, json={"label": label[0]} if label else None
)
response.raise_for_status()
print(response.json()["label"], end="")
