"""Where colspark's own code is, to tell its frames and functions from the user's."""

import os

# With its separator, so that it is no prefix of a neighbour such as `colspark_jobs`.
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
