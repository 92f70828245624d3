"""Imported by the fork server, so that each child starts warm."""

import gc

import sqlalchemy.dialects.postgresql.psycopg
import sqlalchemy.dialects.sqlite  # noqa: F401
from sqlalchemy.orm import configure_mappers

from app import children, cli  # noqa: F401
from app.logs import configure_logging
from app.work import ingest, jobs, measures, queries  # noqa: F401
from fde.divergences import energy, kl  # noqa: F401
from fde.methods import all_methods

all_methods()
configure_logging()
configure_mappers()
# A collection in a child would touch, and so copy, every page that it shares.
gc.freeze()
