"""The ten commonest words of some text files.

python examples/word_count.py FILE_OR_FOLDER_OR_GLOB
"""

import sys
from operator import add

from colspark import SparkContext

if len(sys.argv) != 2:
    sys.exit(__doc__)

with SparkContext(appName="word count") as sc:
    words = sc.textFile(sys.argv[1]).flatMap(lambda line: line.lower().split())
    counts = words.map(lambda word: (word, 1)).reduceByKey(add)
    for word, count in counts.top(10, key=lambda pair: pair[1]):
        print(f"{count:8} {word}")
