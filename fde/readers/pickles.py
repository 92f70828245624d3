from typing import NoReturn

from fde.errors import FdeError

LOG_REMEDY = "Save plain arrays with numpy.savez, or a table as CSV or Parquet."


def refuse_pickle(what: str, remedy: str = LOG_REMEDY) -> NoReturn:
    raise FdeError("pickle_refused", f"{what} is a pickle, which can run code when opened. {remedy}")
