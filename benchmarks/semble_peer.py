"""semble's answers about one repository, run by the Python that has it: `semble_peer.py CLONE`.

Its input is a JSON list of queries. Its output has, for each, the paths of ten hits, their length and the seconds.
"""

import json
import sys
import time

from semble import SembleIndex
from semble.index.dense import load_model
from semble.utils import resolve_model_name

try:
    load_model()
except (OSError, ValueError) as error:
    sys.exit(f"its embedding model, {resolve_model_name()}, could not be loaded ({type(error).__name__})")

index = SembleIndex.from_path(sys.argv[1])
answers = []
for query in json.load(sys.stdin):
    start = time.perf_counter()
    chunks = [hit.chunk for hit in index.search(query, top_k=10)]
    seconds = time.perf_counter() - start
    answers.append([[chunk.file_path for chunk in chunks], sum(len(chunk.content) for chunk in chunks), seconds])
json.dump(answers, sys.stdout)
